#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "support/catch.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

constexpr long double endless = std::numeric_limits<long double>::infinity();

Tensor cast(const Tensor& input, DType to) { return run_op("Cast", {input}, {{"to", to}}); }

long double rounded(long double value, DType to) {
  if (!std::isfinite(value) || value == 0) return value;
  const int highest = to == DType::f16 ? 15 : to == DType::f64 ? 1023 : 127;
  const long double unit = std::ldexp(epsilon_of(to), std::max(std::ilogb(value), 1 - highest));
  const long double result = std::nearbyint(value / unit) * unit;
  return std::abs(result) >= std::ldexp(2.0L, highest) ? value * endless : result;
}

long double converted(long double value, DType from, DType to) {
  if (to == DType::boolean) return value != 0 ? 1 : 0;
  if (is_float(to)) return rounded(value, to);
  const long double span = std::ldexp(1.0L, 8 * static_cast<int>(size_of(to)));
  const long double lowest = to <= DType::i64 ? -span / 2 : 0;
  const long double highest = lowest + span - 1;
  if (is_float(from)) return std::isnan(value) ? 0 : std::clamp(std::trunc(value), lowest, highest);
  value = std::fmod(value, span);
  return value < lowest ? value + span : value > highest ? value - span : value;
}

// Around every power of two: the ends of each dtype's range, and ties and near ties for each float.
Tensor edges(DType dtype) {
  Numbers numbers;
  for (int exponent = -160; exponent <= 130; ++exponent) {
    for (const long double above : {0.0L, 0x1p-8L, 0x3p-8L, 0x1p-11L, 0x1p-24L, 0x1p-53L, 0.5L}) {
      const long double value = std::ldexp(1 + above, exponent);
      for (const long double near : {value, value - 1, value + 1, value * (1 + 0x1p-50L)}) {
        numbers.insert(numbers.end(), {near, -near});
      }
    }
  }
  numbers.insert(numbers.end(), {endless, -endless, std::nanl(""), 65519, 65520});
  for (long double& number : numbers) number = converted(number, DType::f64, dtype);
  return tensor_of(dtype, {std::ssize(numbers)}, numbers);
}

TEST_CASE("Cast converts between every pair of dtypes as a plain loop does") {
  Random random(1);
  for (const DType from : all_dtypes) {
    const Tensor hard = edges(from);
    for (const DType to : all_dtypes) {
      for (const Tensor& input : {hard, random.tensor(from, random.shape()),
                                  random.tensor(from, {}), random.tensor(from, {0})}) {
        INFO(to_string(input.type()) << " to " << name_of(to));
        Numbers expected = numbers_of(input);
        for (long double& number : expected) number = converted(number, from, to);
        const auto check = [&] {
          const Tensor result = cast(input, to);
          REQUIRE(result.dtype() == to);
          check_elements(result, input.shape(), expected);
        };
        // The other pairs have one loop for all instruction sets.
        if (from == DType::f32 || to == DType::f32) {
          for_each_target(check);
        } else {
          check();
        }
      }
    }
  }
}

template <class Half>
void check_every_value() {
  std::vector<Half> halves(1 << 16);
  std::vector<float> widened;
  for (std::size_t bits = 0; bits < halves.size(); ++bits) {
    halves[bits].bits = static_cast<std::uint16_t>(bits);
    widened.push_back(static_cast<float>(halves[bits]));
  }
  // Each value, the tie above it, and the floats on either side of both.
  std::vector<float> floats;
  for (std::size_t bits = 0; bits + 1 < widened.size(); ++bits) {
    const double value = widened[bits];
    const double next =
        std::isinf(widened[bits + 1]) ? 2 * value - widened[bits - 1] : widened[bits + 1];
    for (const float center : {widened[bits], static_cast<float>((value + next) / 2)}) {
      for (const std::uint32_t step : {0U, 1U, ~0U}) {
        floats.push_back(std::bit_cast<float>(std::bit_cast<std::uint32_t>(center) + step));
      }
    }
  }
  const std::vector<Half> narrowed(floats.begin(), floats.end());

  const auto tensor = []<class T>(const std::vector<T>& elements) {
    return Tensor::of<T>({std::ssize(elements)}, elements);
  };
  for_each_target([&] {
    CHECK(same_bits(cast(tensor(halves), DType::f32), tensor(widened)));
    CHECK(same_bits(cast(tensor(floats), dtype_of<Half>), tensor(narrowed)));
  });
}

TEST_CASE("Cast widens every f16, and rounds every tie to even") { check_every_value<F16>(); }
TEST_CASE("Cast widens every bf16, and rounds every tie to even") { check_every_value<BF16>(); }

TEST_CASE("Cast keeps unknown extents, and needs a dtype") {
  const TensorType input{DType::u8, {unknown_extent, 3}};
  CHECK(to_string(infer_op("Cast", {input}, {{"to", DType::f32}})[0]) == "f32[?,3]");
  check_error(status_of([&] { infer_op("Cast", {input}); }), Code::invalid_argument, {"\"to\""});
}

}  // namespace
}  // namespace rondo::test
