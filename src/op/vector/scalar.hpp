// The arithmetic on single elements whose corner cases a CPU and a card must treat alike. It is
// constexpr, which lets a card's code call it.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace rondo::scalar {

/// A double that rounds to 16 bits as the 64-bit integer itself would. Where the integer has too
/// many bits, the low ones are replaced by one that says whether any was set, or a near tie would
/// become a tie on the way.
template <std::integral T>
constexpr double with_sticky_bit(T value) {
  constexpr T exact = T{1} << 53;
  constexpr T low_bits = 0xfff;
  const bool fits = value <= exact && (std::is_unsigned_v<T> || value >= 0 - exact);
  if (fits || (value & low_bits) == 0) return static_cast<double>(value);
  return static_cast<double>((value & ~low_bits) | 0x800);
}

/// Cut toward zero and held to the range. NaN gives 0.
template <std::integral To, std::floating_point From>
constexpr To saturated(From value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value)) return 0;
  // The highest value may round up to a power of two here, which is then the first one too large.
  if (value >= static_cast<From>(Limits::max())) return Limits::max();
  return value <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(value);
}

/// The divisor may not be zero.
template <std::integral T>
constexpr T quotient(T dividend, T divisor) {
  // The lowest value over -1 would trap.
  const bool negates = std::is_signed_v<T> && divisor == static_cast<T>(-1);
  return negates ? static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(dividend))
                 : static_cast<T>(dividend / divisor);
}

template <std::integral T>
constexpr bool power_divides_by_zero(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) return base == 0 && exponent < 0;
  return false;
}

/// An integer power wraps, and a negative power is cut toward zero.
template <std::integral T>
constexpr T power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) {
      if (base != 1 && base != -1) return 0;
      return exponent % 2 == 0 ? T{1} : base;
    }
  }
  std::uint64_t result = 1;
  std::uint64_t square = static_cast<std::make_unsigned_t<T>>(base);
  for (; exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return static_cast<T>(result);
}

}  // namespace rondo::scalar
