// The element types of tensors, and the C++ type that holds each.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "rondo/export.h"

namespace rondo {

enum class DType : std::uint8_t {
  f16,
  bf16,
  f32,
  f64,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  boolean
};

inline constexpr std::array all_dtypes{
    DType::f16, DType::bf16, DType::f32, DType::f64, DType::i8,  DType::i16,    DType::i32,
    DType::i64, DType::u8,   DType::u16, DType::u32, DType::u64, DType::boolean};

/// IEEE 754 binary16. Made from a number, it rounds once, to nearest with ties to even.
struct RONDO_API F16 {
  F16() = default;
  explicit F16(double value) noexcept;
  explicit operator float() const noexcept;
  std::uint16_t bits;
};

/// The upper half of a float. It rounds as F16 does.
struct RONDO_API BF16 {
  BF16() = default;
  explicit BF16(double value) noexcept;
  explicit operator float() const noexcept;
  std::uint16_t bits;
};

constexpr bool is_float(DType dtype) noexcept { return dtype <= DType::f64; }
constexpr bool is_integer(DType dtype) noexcept {
  return !is_float(dtype) && dtype != DType::boolean;
}

/// Bytes an element.
constexpr std::size_t size_of(DType dtype) noexcept {
  constexpr std::array<std::uint8_t, all_dtypes.size()> sizes{2, 2, 4, 8, 1, 2, 4,
                                                              8, 1, 2, 4, 8, 1};
  return sizes[static_cast<std::size_t>(dtype)];
}

RONDO_API std::string_view name_of(DType dtype) noexcept;

/// Reads Rondo's names and NumPy's, in any letter case.
RONDO_API std::optional<DType> parse_dtype(std::string_view name);

/// Calls `visitor(std::type_identity<T>{})`, where T holds an element of `dtype`.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::f16: return visitor(std::type_identity<F16>{});
    case DType::bf16: return visitor(std::type_identity<BF16>{});
    case DType::f32: return visitor(std::type_identity<float>{});
    case DType::f64: return visitor(std::type_identity<double>{});
    case DType::i8: return visitor(std::type_identity<std::int8_t>{});
    case DType::i16: return visitor(std::type_identity<std::int16_t>{});
    case DType::i32: return visitor(std::type_identity<std::int32_t>{});
    case DType::i64: return visitor(std::type_identity<std::int64_t>{});
    case DType::u8: return visitor(std::type_identity<std::uint8_t>{});
    case DType::u16: return visitor(std::type_identity<std::uint16_t>{});
    case DType::u32: return visitor(std::type_identity<std::uint32_t>{});
    case DType::u64: return visitor(std::type_identity<std::uint64_t>{});
    case DType::boolean: break;
  }
  // clang-format on
  return visitor(std::type_identity<bool>{});
}

/// The dtype whose elements are T. It does not compile for any other type.
template <class T>
inline constexpr DType dtype_of = [] {
  std::size_t index = 0;
  const auto is_t = []<class U>(std::type_identity<U>) { return std::is_same_v<const T, const U>; };
  while (!visit_dtype(all_dtypes.at(index), is_t)) ++index;
  return all_dtypes.at(index);
}();

}  // namespace rondo
