// What the tests of the ops that only move elements have in common.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "support/catch.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {

constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

/// Checks that each element of `result` is that of `input` at the coordinates that `source` makes
/// of its own.
inline void check_picked(const Tensor& result, const Shape& shape, const Tensor& input,
                         FunctionRef<Shape(const Shape&)> source) {
  INFO("from " << to_string(input.type()));
  const Numbers numbers = numbers_of(input);
  Numbers expected;
  for (std::int64_t index = 0; index < shape.count(); ++index) {
    Shape at = shape;
    std::int64_t rest = index;
    for (std::size_t axis = shape.rank(); axis-- > 0; rest /= shape[axis]) {
      at[axis] = rest % shape[axis];
    }
    const Shape from = source(at);
    std::int64_t place = 0;
    for (std::size_t axis = 0; axis < from.rank(); ++axis) {
      place = place * input.shape()[axis] + from[axis];
    }
    expected.push_back(numbers.at(place));
  }
  check_elements(result, shape, expected);
}

/// Scalar, empty, odd and random tensors of every dtype, and a few that span many tiles of a copy.
inline void for_each_input(Random& random, std::size_t min_rank,
                           FunctionRef<void(const Tensor&)> body) {
  for_each_target([&] {
    for (const DType dtype : all_dtypes) {
      for (const Shape& shape : {Shape{}, Shape{0}, Shape{3, 0, 2}, Shape{131}}) {
        if (shape.rank() >= min_rank) body(random.tensor(dtype, shape));
      }
      for (int round = 0; round < 8; ++round) body(random.tensor(dtype, random.shape(min_rank, 5)));
    }
  });
  for (const Shape& shape : {Shape{3, 67, 131}, Shape{2, 20011}, Shape{9001, 3}}) {
    for (int round = 0; round < 4; ++round) body(random.tensor(DType::i32, shape));
  }
}

/// The shape of the first result, for one f32 input.
inline std::string inferred(std::string_view op, const Shape& shape, const Attributes& attributes) {
  return to_string(infer_op(op, {{DType::f32, shape}}, attributes)[0].shape);
}

inline void check_refused(std::string_view op, const Shape& shape, const Attributes& attributes,
                          std::initializer_list<std::string_view> words) {
  check_error(status_of([&] { inferred(op, shape, attributes); }), Code::invalid_argument, words);
}

}  // namespace rondo::test
