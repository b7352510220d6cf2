#include "rondo/dtype.hpp"

#include <algorithm>
#include <bit>

#include "core/text.hpp"

namespace rondo {
namespace {

constexpr std::array names{"f16", "bf16", "f32", "f64", "i8",  "i16", "i32",
                           "i64", "u8",   "u16", "u32", "u64", "bool"};
constexpr std::array numpy_names{"float16", "bfloat16", "float32", "float64", "int8",
                                 "int16",   "int32",    "int64",   "uint8",   "uint16",
                                 "uint32",  "uint64",   "bool_"};

// Rounds to a 16-bit float with that many bits of fraction. It works on the bits alone, so the
// thread's floating-point mode does not matter.
std::uint16_t round_to_16_bits(double value, int fraction_bits) noexcept {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const std::uint64_t infinity = (0x7fffU >> fraction_bits) << fraction_bits;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t sign = bits >> 63 << 15;
  const std::uint64_t fraction = bits & ((std::uint64_t{1} << 52) - 1);
  const int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1023;
  if (exponent == 1024 && fraction != 0) {
    return static_cast<std::uint16_t>(sign | infinity | 1U << (fraction_bits - 1));
  }

  // A subnormal result drops more bits, and a carry out of the fraction raises the exponent.
  const int kept_exponent = std::max(exponent, 1 - bias);
  const int dropped = std::min(52 - fraction_bits + kept_exponent - exponent, 63);
  const std::uint64_t significand = fraction | std::uint64_t{1} << 52;
  const std::uint64_t below_half = (std::uint64_t{1} << (dropped - 1)) - 1;
  const std::uint64_t rounded =
      (significand + below_half + (significand >> dropped & 1)) >> dropped;
  const std::uint64_t base = static_cast<std::uint64_t>(kept_exponent + bias - 1) << fraction_bits;
  return static_cast<std::uint16_t>(sign | std::min(base + rounded, infinity));
}

}  // namespace

F16::F16(double value) noexcept : bits(round_to_16_bits(value, 10)) {}

F16::operator float() const noexcept {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = bits & 0x7fffU;
  if (magnitude < 0x400) {
    const float subnormal = static_cast<float>(magnitude) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const std::uint32_t exponent_shift = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (exponent_shift << 23)));
}

BF16::BF16(double value) noexcept : bits(round_to_16_bits(value, 7)) {}

BF16::operator float() const noexcept { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::string_view name_of(DType dtype) noexcept { return names[static_cast<std::size_t>(dtype)]; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (std::size_t index = 0; index < all_dtypes.size(); ++index) {
    if (equal_in_any_case(name, names[index]) || equal_in_any_case(name, numpy_names[index])) {
      return all_dtypes[index];
    }
  }
  return std::nullopt;
}

}  // namespace rondo
