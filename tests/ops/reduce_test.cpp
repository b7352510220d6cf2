#include <algorithm>
#include <cmath>

#include "ops/support.hpp"
#include "support/catch.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

// For each element of a reduction to the shape `kept`, the input's elements that meet in it.
std::vector<Numbers> lines_of(const Tensor& input, const Shape& kept) {
  std::vector<Numbers> lines(kept.count());
  const Numbers numbers = numbers_of(input);
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    lines[broadcast_source(index, input.shape(), kept)].push_back(numbers[index]);
  }
  return lines;
}

long double plain_reduction(std::string_view op, DType dtype, const Numbers& line) {
  if (op == "ReduceMax") return std::ranges::max(line);
  if (op == "ReduceMin") return std::ranges::min(line);
  if (is_float(dtype)) {
    long double sum = 0;
    for (const long double number : line) sum += number;
    return op == "ReduceSum" ? sum : sum / line.size();
  }
  __int128 sum = 0;
  for (const long double number : line) sum += static_cast<__int128>(number);
  if (op == "ReduceMean") sum /= std::ssize(line);
  return visit_dtype(dtype, [&]<class T>(std::type_identity<T>) -> long double {
    return static_cast<std::conditional_t<std::is_integral_v<T>, T, int>>(sum);
  });
}

void check_reduction(Random& random, std::string_view op, DType dtype, const Shape& shape) {
  const Tensor input =
      is_float(dtype) ? random.tensor(dtype, shape, -0.25, 1) : random.tensor(dtype, shape);
  Integers axes;
  Shape kept = shape;
  Shape dropped;
  const bool all = random.integer(0, 4) == 0;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    // Empty reductions have a test of their own.
    if (shape[axis] != 0 && (all || random.integer(0, 1) == 0)) {
      axes.insert(axes.begin(),
                  static_cast<std::int64_t>(axis) - random.integer(0, 1) * rank_of(shape));
      kept[axis] = 1;
    } else {
      dropped.push_back(shape[axis]);
    }
  }
  // Without axes, all would be reduced.
  if (axes.empty() && shape.rank() > 0) {
    if (std::ranges::max(shape) > 0) check_reduction(random, op, dtype, shape);
    return;
  }
  if (dropped.rank() == 0 && all) axes.clear();
  INFO(op << " of " << to_string(input.type()) << " to " << to_string(kept));
  Numbers expected;
  for (const Numbers& line : lines_of(input, kept))
    expected.push_back(plain_reduction(op, dtype, line));
  const bool keeps = random.integer(0, 1) == 0;
  const long double error = op == "ReduceSum" || op == "ReduceMean" ? 3 * epsilon_of(dtype) : 0;
  check_elements(run_op(op, {input}, {{"axes", axes}, {"keepdims", keeps}}), keeps ? kept : dropped,
                 expected, error, error);
}

TEST_CASE("reductions match a plain loop") {
  Random random(13);
  for (const std::string_view op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}) {
    const bool takes_bool = op == "ReduceMax" || op == "ReduceMin";
    for (const DType dtype : takes_bool ? ops::every_dtype() : ops::number_dtypes()) {
      for_each_target([&] {
        for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{131}, Shape{33, 5}}) {
          check_reduction(random, op, dtype, shape);
        }
        for (int round = 0; round < 12; ++round)
          check_reduction(random, op, dtype, random.shape(0, 5));
      });
      for (const Shape& shape : {Shape{2, 67, 301}, Shape{5, 8195}, Shape{8195, 3}}) {
        check_reduction(random, op, dtype, shape);
      }
    }
  }
}

TEST_CASE("a long sum is accurate along any axis, and its bits never vary") {
  for (const Shape& shape : {Shape{1, 3000001, 1}, Shape{1, 1000001, 3}, Shape{2, 4099, 300}}) {
    const Tensor input = Random(14).tensor(DType::f32, shape, 0.1, 0.11);
    Numbers expected;
    for (const Numbers& line : lines_of(input, {shape[0], 1, shape[2]})) {
      expected.push_back(plain_reduction("ReduceSum", DType::f32, line));
    }
    const Attributes middle{{"axes", Integers{1}}};
    const Tensor first = run_op("ReduceSum", {input}, middle, {.shard_seed = 0});
    check_elements(first, {shape[0], 1, shape[2]}, expected, 2 * epsilon_of(DType::f32));
    std::uint64_t seed = 0;
    for_each_target([&] {
      CHECK(same_bits(run_op("ReduceSum", {input}, middle, {.shard_seed = ++seed}), first));
    });
  }
}

TEST_CASE("f16 accumulates in f32, where its own sum would overflow") {
  const Tensor input = tensor_of(DType::f16, {3, 2}, Numbers(6, 60000));
  check_elements(run_op("ReduceMean", {input}), {1, 1}, {60000});
}

TEST_CASE("sums keep subnormal numbers, and integer means do not wrap") {
  for_each_target([] {
    const Tensor tiny = tensor_of(DType::f32, {37}, Numbers(37, 0x1p-149L));
    check_elements(run_op("ReduceSum", {tiny}), {1}, {37 * 0x1p-149L});
    check_elements(run_op("ReduceMean", {tiny}), {1}, {0x1p-149L});
  });
  check_elements(run_op("ReduceMean", {tensor_of(DType::i64, {3}, Numbers(3, -0x1p63L))}), {1},
                 {-0x1p63L});
  check_elements(run_op("ReduceMean", {Tensor::of<int>({2}, {-3, -4})}), {1}, {-3});
}

TEST_CASE("a NaN anywhere is the minimum and the maximum, and is what ArgMax finds") {
  for_each_target([] {
    for (const DType dtype : ops::float_dtypes()) {
      for (const std::size_t place : {0, 18, 36}) {
        Numbers numbers(37, INFINITY);
        numbers[place] = NAN;
        const Tensor input = tensor_of(dtype, {37}, numbers);
        check_elements(run_op("ReduceMax", {input}), {1}, {NAN});
        check_elements(run_op("ReduceMin", {input}), {1}, {NAN});
        check_elements(run_op("ArgMax", {input}), {1}, {static_cast<long double>(place)});
      }
    }
  });
}

TEST_CASE("a reduction of nothing gives its identity") {
  const auto reduce = [](std::string_view op, DType dtype) {
    return run_op(op, {Tensor(dtype, {0, 1})}, {{"axes", Integers{0}}, {"keepdims", false}});
  };
  check_elements(reduce("ReduceSum", DType::i8), {1}, {0});
  check_elements(reduce("ReduceMean", DType::f16), {1}, {NAN});
  check_elements(reduce("ReduceMax", DType::bf16), {1}, {-HUGE_VALL});
  check_elements(reduce("ReduceMin", DType::f64), {1}, {INFINITY});
  check_elements(reduce("ReduceMax", DType::i8), {1}, {-128});
  check_elements(reduce("ReduceMin", DType::boolean), {1}, {1});
  check_error(status_of([&] { reduce("ReduceMean", DType::i32); }), Code::invalid_argument,
              {"empty"});
}

TEST_CASE("the rules of reductions take unknown extents and refuse bad axes") {
  const auto infer = [](std::string_view op, const Shape& shape, const Attributes& attributes) {
    return to_string(infer_op(op, {{DType::f32, shape}}, attributes)[0]);
  };
  CHECK(infer("ReduceMax", {-1, -1}, {{"axes", Integers{-1}}}) == "f32[?,1]");
  CHECK(infer("ArgMax", {-1, -1}, {}) == "i64[1,?]");
  const Tensor pair = Tensor::of<int>({2}, {1, 2});
  CHECK(same_bits(run_op("ReduceSum", {pair}, {{"noop_with_empty_axes", true}}), pair));
  const Code invalid = Code::invalid_argument;
  check_error(status_of([&] { infer("ReduceSum", {2, 3}, {{"axes", Integers{1, -1}}}); }), invalid,
              {"twice"});
  check_error(status_of([&] { infer("ReduceSum", {2, 3}, {{"axes", Integers{2}}}); }), invalid,
              {"axis 2", "[2,3]"});
  check_error(status_of([&] { infer("ArgMax", {0, 3}, {}); }), invalid, {"empty"});
  check_error(status_of([] { run_op("ReduceSum", {Tensor::scalar(true)}); }), invalid, {"bool"});
}

TEST_CASE("a mean is right even where its sum overflows") {
  const auto [dtype, large] =
      GENERATE(std::pair(DType::f32, 0x1p127L), std::pair(DType::bf16, 0x1p127L),
               std::pair(DType::f64, 0x1p1023L));
  const long double infinite = std::numeric_limits<long double>::infinity();
  const Tensor input = tensor_of(
      dtype, {3, 4}, {large, large, large, -large, 1, 2, 3, 6, large, large, 0, -infinite});
  check_elements(run_op("ReduceMean", {input}, {{"axes", Integers{1}}}), {3, 1},
                 {large / 2, 3, -infinite});
}

TEST_CASE("ArgMax finds the first or the last of equal maxima") {
  Random random(15);
  for_each_target([&] {
    for (const DType dtype : all_dtypes) {
      for (int round = 0; round < 12; ++round) {
        const Shape shape = random.shape(1, 4);
        const auto [axis, given] = some_axis(random, shape);
        if (shape[axis] == 0) continue;
        const Tensor input =
            round % 2 == 0
                ? random.tensor(dtype, shape)
                : tensor_of(dtype, shape, numbers_of(random.tensor(DType::u8, shape, 0, 1)));
        Shape kept = shape;
        kept[axis] = 1;
        const bool last = random.integer(0, 1) == 0;
        Numbers expected;
        for (const Numbers& line : lines_of(input, kept)) {
          std::size_t best = 0;
          for (std::size_t index = 0; index < line.size(); ++index) {
            if (last ? line[index] >= line[best] : line[index] > line[best]) best = index;
          }
          expected.push_back(best);
        }
        check_elements(run_op("ArgMax", {input}, {{"axis", given}, {"select_last_index", last}}),
                       kept, expected);
      }
    }
  });
}

}  // namespace
}  // namespace rondo::test
