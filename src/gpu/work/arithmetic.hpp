// Arithmetic on single elements, with the bits that the CPU's vector loops give.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "gpu/work/portable.hpp"

namespace rondo::work {

/// The type in which a T wraps, and is not promoted to a signed one first.
template <class T>
using Wrapping =
    std::conditional_t<std::is_floating_point_v<T>, T,
                       std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>>;

template <class T>
RONDO_ANYWHERE Wrapping<T> wrapping(T value) {
  return static_cast<Wrapping<T>>(value);
}

template <class T>
RONDO_ANYWHERE T sum(T left, T right) {
  return static_cast<T>(wrapping(left) + wrapping(right));
}

template <class T>
RONDO_ANYWHERE T difference(T left, T right) {
  return static_cast<T>(wrapping(left) - wrapping(right));
}

template <class T>
RONDO_ANYWHERE T product(T left, T right) {
  return static_cast<T>(wrapping(left) * wrapping(right));
}

template <class T>
RONDO_ANYWHERE T negated(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return -value;
  } else {
    return difference(T{}, value);
  }
}

template <class T>
RONDO_ANYWHERE T magnitude(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fabs(value);
  } else if constexpr (std::is_signed_v<T>) {
    return value < 0 ? negated(value) : value;
  } else {
    return value;
  }
}

// `least` and `greatest` give NaN if either operand is NaN, and take -0 to be less than 0.

template <class T>
RONDO_ANYWHERE T least(T left, T right) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(left) || (left == right && std::signbit(left))) return left;
  }
  return left < right ? left : right;
}

template <class T>
RONDO_ANYWHERE T greatest(T left, T right) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(left) || (left == right && !std::signbit(left))) return left;
  }
  return left > right ? left : right;
}

/// `greatest`, but for the bits of a NaN. For f32 a card has it as one instruction.
template <class T>
RONDO_ANYWHERE T quick_greatest(T left, T right) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(left) : "f"(right));
    return left;
  }
#endif
  return greatest(left, right);
}

}  // namespace rondo::work
