// Poolings and their gradients, against plain loops.
#include <algorithm>
#include <cmath>
#include <vector>

#include "support/catch.hpp"
#include "windows.hpp"

namespace rondo::test {
namespace {

// Its elements often tie, and the first of those must win.
void check_pools(Random& random, DType dtype, const SomeWindow& window) {
  constexpr std::int64_t planes = 6;
  const Shape x_shape = stacked(2, 3, window.extents);
  const Shape y_shape = stacked(2, 3, window.places());
  INFO(name_of(dtype) << to_string(x_shape) << to_string(y_shape));
  const Numbers xs = numbers_of(random.tensor(DType::i32, x_shape, -9, 3));
  const Numbers gs = numbers_of(random.tensor(DType::i32, y_shape, -4, 4));
  const Tensor x = tensor_of(dtype, x_shape, xs);
  const Tensor g = tensor_of(dtype, y_shape, gs);
  const auto walk = [&](const auto& visit) {
    window.walk([&](std::int64_t place, std::int64_t, std::int64_t element) {
      for (std::int64_t plane = 0; plane < planes; ++plane)
        visit(plane * y_shape.count() / planes + place, plane * x_shape.count() / planes + element);
    });
  };

  Numbers maxima(gs.size(), -HUGE_VALL);
  Numbers indices(gs.size(), -1);
  Numbers counts(gs.size());
  walk([&](std::int64_t out, std::int64_t in) {
    ++counts[out];
    if (xs[in] <= maxima[out]) return;
    maxima[out] = xs[in];
    indices[out] = static_cast<long double>(in);
  });
  Numbers by_max(xs.size());
  for (std::size_t out = 0; out < gs.size(); ++out)
    by_max.at(static_cast<std::size_t>(indices[out])) += gs[out];
  Attributes attributes = window.attributes();
  attributes.set("indices", true);
  const Tensors results = run_op_results("MaxPool", {x}, attributes);
  check_elements(results[0], y_shape, maxima);
  check_elements(results[1], y_shape, indices);
  check_elements(run_op("MaxPool", {x}, window.attributes()), y_shape, maxima);
  if (!is_float(dtype)) return;
  check_elements(run_op("MaxPoolGrad", {g, x}, attributes), x_shape, by_max);

  const bool counts_padding = random.integer(0, 1) == 0;
  if (counts_padding) std::ranges::fill(counts, Shape(window.kernel).count());
  Numbers means(gs.size());
  Numbers by_mean(xs.size());
  walk([&](std::int64_t out, std::int64_t in) {
    means[out] += xs[in] / counts[out];
    by_mean[in] += gs[out] / counts[out];
  });
  attributes = window.attributes();
  attributes.set("count_include_pad", counts_padding);
  check_elements(run_op("AveragePool", {x}, attributes), y_shape, means, epsilon_of(dtype), 1e-12);
  check_elements(run_op("AveragePoolGrad", {g, x}, attributes), x_shape, by_mean, epsilon_of(dtype),
                 1e-5);
}

TEST_CASE("poolings and their gradients match plain loops, for any window") {
  for_each_target([] {
    Random random(4);
    const std::vector dtypes{DType::f32, DType::f64, DType::f16, DType::i8};
    for (std::size_t round = 0; round < 60; ++round) {
      const std::int64_t rank = random.integer(1, 3);
      check_pools(random, dtypes[round % 4], {random, rank, rank == 1 ? 200 : 40 / rank / rank});
    }
    check_pools(random, DType::f32, {{45, 52}, 3, 2, 1});
    check_pools(random, DType::f32, {{20, 20}, 20, 1, 0});
  });
}

TEST_CASE("poolings over squares of 2 by 2 match plain loops, for every width") {
  for_each_target([] {
    Random random(5);
    const std::vector dtypes{DType::f32, DType::f32, DType::f64, DType::f16, DType::i8};
    for (std::int64_t width = 2; width < 70; ++width) {
      check_pools(random, dtypes[std::size_t(width) % dtypes.size()],
                  {{random.integer(2, 5), width}, 2, 2, 0});
    }
  });
}

TEST_CASE("squares of 2 by 2 treat NaNs, infinities and zeros as other windows do") {
  const Numbers odd{NAN, -HUGE_VALL, HUGE_VALL, 0.0L, -0.0L};
  constexpr std::int64_t squares = 5LL * 5 * 5 * 5;
  Numbers xs(4 * squares);
  Numbers gs(squares);
  for (std::size_t square = 0; square < gs.size(); ++square) {
    for (std::size_t tap = 0, rest = square; tap < 4; ++tap, rest /= 5)
      xs[tap / 2 * 2 * gs.size() + 2 * square + tap % 2] = odd[rest % 5];
    gs[square] = square % 7 == 0 ? -0.0L : static_cast<long double>(square);
  }
  const Tensor x = tensor_of(DType::f32, {1, 1, 2, 2 * squares}, xs);
  const Tensor g = tensor_of(DType::f32, {1, 1, 1, squares}, gs);
  const Attributes halving{{"kernel_shape", Integers{2, 2}}, {"strides", Integers{2, 2}}};
  // With one row of windows, the first stride changes only which kernel is taken.
  const Attributes other{{"kernel_shape", Integers{2, 2}}, {"strides", Integers{1, 2}}};
  for_each_target([&] {
    CHECK(same_bits_but_for_nans(run_op("MaxPool", {x}, halving), run_op("MaxPool", {x}, other)));
    CHECK(same_bits(run_op("MaxPoolGrad", {g, x}, halving), run_op("MaxPoolGrad", {g, x}, other)));
  });
}

TEST_CASE("ceil_mode adds a window that starts on the picture, and none that starts past it") {
  const auto pool = [](const char* op, std::int64_t extent, std::int64_t pad) {
    Attributes attributes = SomeWindow({extent}, 2, 2, pad).attributes();
    attributes.set("ceil_mode", true);
    if (op[0] == 'A') attributes.set("count_include_pad", true);
    return numbers_of(run_op(op, {counting({1, 1, extent})}, attributes));
  };
  CHECK(pool("MaxPool", 5, 0) == Numbers{2, 4, 5});
  CHECK(pool("MaxPool", 5, 1) == Numbers{1, 3, 5});
  CHECK(pool("AveragePool", 5, 0) == Numbers{1.5, 3.5, 5});
  CHECK(pool("AveragePool", 4, 1) == Numbers{0.5, 2.5, 2});
}

TEST_CASE("a NaN is the greatest of a window, and padding never is") {
  const Tensor x = tensor_of(DType::f32, {1, 1, 5}, {-HUGE_VALL, 1, NAN, NAN, 2});
  Attributes attributes = SomeWindow({5}, 2, 1, 2).attributes();
  attributes.set("indices", true);
  const Tensors results = run_op_results("MaxPool", {x}, attributes);
  check_elements(results[0], {1, 1, 8}, {-HUGE_VALL, -HUGE_VALL, 1, NAN, NAN, NAN, 2, -HUGE_VALL});
  CHECK(numbers_of(results[1]) == Numbers{-1, 0, 1, 2, 2, 3, 4, -1});
}

TEST_CASE("storage_order counts the indices within a plane by columns") {
  const Attributes attributes{
      {"kernel_shape", Integers{2, 2}}, {"indices", true}, {"storage_order", true}};
  CHECK(numbers_of(run_op_results("MaxPool", {counting({1, 2, 2, 3})}, attributes)[1]) ==
        Numbers{3, 5, 9, 11});
}

}  // namespace
}  // namespace rondo::test
