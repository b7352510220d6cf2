#include <algorithm>

#include "ops/picking.hpp"
#include "ops/support.hpp"
#include "support/catch.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

TEST_CASE("Split and Shard match a plain loop, and Concat undoes them") {
  Random random(8);
  for_each_input(random, 1, [&](const Tensor& input) {
    const auto chosen = some_axis(random, input.shape());
    const std::size_t axis = chosen.first;
    const Attributes along{{"axis", chosen.second}};
    const std::int64_t extent = input.shape()[axis];
    const auto check_parts = [&](const Tensors& parts, const Integers& lengths) {
      std::int64_t begin = 0;
      for (std::size_t index = 0; index < lengths.size(); begin += lengths[index++]) {
        Shape shape = input.shape();
        shape[axis] = lengths[index];
        check_picked(parts.at(index), shape, input, [&](Shape at) {
          at[axis] += begin;
          return at;
        });
      }
      CHECK(same_bits(run_op("Concat", parts, along), input));
    };
    const std::int64_t first = random.integer(0, extent);
    const std::int64_t second = random.integer(0, extent - first);
    const Integers lengths{first, second, extent - first - second};
    check_parts(run_op_results("Split", {input}, {{"axis", chosen.second}, {"split", lengths}}),
                lengths);

    Integers dealt(random.integer(1, 4));
    for (std::int64_t index = 0; index < extent; ++index) ++dealt[index % dealt.size()];
    Tensors shards;
    for (std::size_t rank = 0; rank < dealt.size(); ++rank) {
      shards.push_back(run_op("Shard", {input}, along, {.rank = rank, .ranks = dealt.size()}));
    }
    check_parts(shards, dealt);
  });
}

TEST_CASE("Split, Shard and Concat take unknown extents and refuse what cannot fit") {
  CHECK(inferred("Split", {-1, -1}, {{"split", Integers{2, 3}}}) == "[2,?]");
  CHECK(inferred("Shard", {-1, 3}, {}) == "[?,3]");
  check_refused("Split", {4}, {{"split", Integers{2, 3}}}, {"[2,3]", "f32[4]"});
  check_refused("Split", {4}, {{"split", Integers{5, -1}}}, {"0 or more"});
  check_refused("Split", {0}, {{"split", Integers{highest, highest, 2}}}, {"add up"});
  check_refused("Shard", {}, {}, {"scalar"});
  check_refused("Shard", {4}, {{"axis", lowest}}, {"-1 to 0"});
  check_refused("Concat", {4}, {}, {"axis"});
  const auto join = [](const Shape& left, const Shape& right) {
    return infer_op("Concat", {{DType::u8, left}, {DType::u8, right}}, {{"axis", std::int64_t{0}}});
  };
  CHECK(join({2, -1}, {3, 7})[0].shape == Shape{5, 7});
  CHECK(join({-1, 7}, {3, 7})[0].shape == Shape{-1, 7});
  check_error(status_of([&] { join({2, 3}, {2, 4}); }), Code::invalid_argument,
              {"u8[2,3]", "u8[2,4]"});
  check_error(status_of([&] { join({2, 3}, {2}); }), Code::invalid_argument, {"u8[2]"});
}

// The indices that ONNX's Slice takes.
Integers sliced(std::int64_t extent, __int128 start, __int128 end, std::int64_t step) {
  if (start < 0) start = std::max<__int128>(start + extent, 0);
  if (end < 0) end += extent;
  if (step < 0) start = std::min<__int128>(start, extent - 1);
  Integers indices;
  for (auto at = start; at >= 0 && at < extent && (step > 0 ? at < end : at > end); at += step) {
    indices.push_back(static_cast<std::int64_t>(at));
  }
  return indices;
}

TEST_CASE("Slice matches a plain loop, however far out its bounds and steps are") {
  Random random(9);
  const auto near_or_far = [&](std::int64_t reach) {
    const std::int64_t choice = random.integer(0, 7);
    return choice == 0 ? lowest : choice == 1 ? highest : random.integer(-reach, reach);
  };
  for_each_input(random, 0, [&](const Tensor& input) {
    Shape shape = input.shape();
    Integers starts, ends, axes, steps;
    std::vector<Integers> taken(shape.rank());
    for (std::size_t axis = shape.rank(); axis-- > 0;) {
      taken[axis] = sliced(shape[axis], 0, highest, 1);
      if (random.integer(0, 1) == 0) continue;
      axes.push_back(static_cast<std::int64_t>(axis) - random.integer(0, 1) * rank_of(shape));
      starts.push_back(near_or_far(shape[axis] + 1));
      ends.push_back(near_or_far(shape[axis] + 1));
      const std::int64_t step = near_or_far(3);
      steps.push_back(step == 0 ? 1 : step);
      // Most slices would be empty if the bounds were left in any order.
      if (sliced(shape[axis], starts.back(), ends.back(), steps.back()).empty()) {
        std::swap(starts.back(), ends.back());
      }
      taken[axis] = sliced(shape[axis], starts.back(), ends.back(), steps.back());
      shape[axis] = std::ssize(taken[axis]);
    }
    const Attributes attributes{
        {"starts", starts}, {"ends", ends}, {"axes", axes}, {"steps", steps}};
    check_picked(run_op("Slice", {input}, attributes), shape, input, [&](Shape at) {
      for (std::size_t axis = 0; axis < at.rank(); ++axis) at[axis] = taken[axis][at[axis]];
      return at;
    });
  });
}

TEST_CASE("Slice cuts the first axes in steps of one unless told otherwise") {
  const auto with = [](std::string_view name, const Integers& list) {
    Attributes attributes{{"starts", Integers{1, -3}}, {"ends", Integers{9, 9}}};
    attributes.set(name, list);
    return attributes;
  };
  CHECK(inferred("Slice", {-1, 5, 6}, with("ends", {9, -1})) == "[?,2,6]");
  check_refused("Slice", {4, 5}, with("ends", {9}), {"ends", "starts"});
  check_refused("Slice", {4, 5}, with("steps", {1, 0}), {"steps"});
  check_refused("Slice", {4, 5}, with("axes", {1, -1}), {"twice"});
  check_refused("Slice", {4, 5}, with("axes", {0, 2}), {"axis 2"});
}

TEST_CASE("Gather matches a plain loop") {
  Random random(10);
  for_each_input(random, 1, [&](const Tensor& input) {
    const auto chosen = some_axis(random, input.shape());
    const std::size_t axis = chosen.first;
    const std::int64_t extent = input.shape()[axis];
    const Shape index_shape =
        extent == 0 ? Shape{0} : Shape{random.integer(0, 3), random.integer(1, 3)};
    const bool is_scalar = extent > 0 && random.integer(0, 3) == 0;
    const DType dtype = ops::integer_dtypes()[random.integer(0, 7)];
    const auto reach = static_cast<double>(std::min<std::int64_t>(extent, 128));
    const Tensor indices = random.tensor(dtype, is_scalar ? Shape{} : index_shape,
                                         dtype < DType::u8 ? -reach : 0, reach - 1);
    Integers extents(input.shape().begin(), input.shape().end());
    extents.insert(extents.erase(extents.begin() + static_cast<std::ptrdiff_t>(axis)),
                   indices.shape().begin(), indices.shape().end());
    const Tensor result = run_op("Gather", {input, indices}, {{"axis", chosen.second}});
    REQUIRE(result.shape() == Shape(extents));
    Shape flat = input.shape();
    flat[axis] = indices.count();
    const Numbers rows = numbers_of(indices);
    check_picked(result.reshaped(flat), flat, input, [&](Shape at) {
      at[axis] = (static_cast<std::int64_t>(rows[at[axis]]) + extent) % extent;
      return at;
    });
  });
}

TEST_CASE("Gather refuses an index that is out of range, or not an integer") {
  const auto status = [](const Tensor& index) {
    return status_of([&] { run_op("Gather", {Tensor::of<float>({3}, {1, 2, 3}), index}); });
  };
  check_error(status(Tensor::of<int>({2}, {0, 3})), Code::out_of_range, {"index 3", "-3 to 2"});
  check_error(status(Tensor::scalar(-4)), Code::out_of_range, {"-4"});
  check_error(status(Tensor::scalar(lowest)), Code::out_of_range);
  check_error(status(Tensor::scalar(~std::uint64_t{0})), Code::out_of_range,
              {"18446744073709551615"});
  check_error(status(Tensor::scalar(1.0F)), Code::invalid_argument, {"f32"});
}

TEST_CASE("contiguous parts share the input's elements") {
  const Tensor input = Random(12).tensor(DType::f32, {4, 3});
  const Tensors parts = run_op_results("Split", {input}, {{"split", Integers{1, 3}}});
  CHECK(parts[1].data() == parts[0].data() + parts[0].bytes());
  CHECK(!parts[0].is_unique());
}

}  // namespace
}  // namespace rondo::test
