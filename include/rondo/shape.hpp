// The extents of a tensor, as far as they are known.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "rondo/dtype.hpp"
#include "rondo/export.h"

namespace rondo {

/// An extent that is known only once the program runs. A tensor's own shape never has one.
inline constexpr std::int64_t unknown_extent = -1;

/// A plain value that never allocates. `Shape{}` is a scalar's.
class RONDO_API Shape {
 public:
  static constexpr std::size_t max_rank = 16;

  // Extents past the rank are left unset, and copies skip them: most shapes use one or two.
  Shape() noexcept {}  // NOLINT(modernize-use-equals-default)
  Shape(const Shape& other) noexcept { *this = other; }
  Shape& operator=(const Shape& other) noexcept {  // NOLINT(bugprone-unhandled-self-assignment)
    rank_ = other.rank_;
    has_rank_ = other.has_rank_;
    for (std::size_t axis = 0; axis < rank_; ++axis) extents_[axis] = other.extents_[axis];
    return *this;
  }

  /// The constructors and `push_back` throw `resource_exhausted` past `max_rank`.
  Shape(std::initializer_list<std::int64_t> extents) : Shape(std::span(extents)) {}
  explicit Shape(std::span<const std::int64_t> extents);
  void push_back(std::int64_t extent);

  /// A shape of which not even the rank is known.
  static Shape unranked() noexcept;

  [[nodiscard]] bool has_rank() const noexcept { return has_rank_; }
  /// Whether the rank and every extent are known.
  [[nodiscard]] bool is_known() const noexcept {
    bool known = has_rank_;
    for (const std::int64_t extent : *this) known = known && extent >= 0;
    return known;
  }
  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }

  /// The number of elements of a known shape, held to the largest 64-bit integer.
  [[nodiscard]] std::int64_t count() const noexcept {
    std::int64_t product = 1;
    for (const std::int64_t extent : *this) {
      if (__builtin_mul_overflow(product, extent, &product)) product = INT64_MAX;
    }
    return product;
  }

  std::int64_t operator[](std::size_t axis) const noexcept { return extents_[axis]; }
  std::int64_t& operator[](std::size_t axis) noexcept { return extents_[axis]; }
  [[nodiscard]] const std::int64_t* begin() const noexcept { return extents_.data(); }
  [[nodiscard]] const std::int64_t* end() const noexcept { return extents_.data() + rank_; }

  bool operator==(const Shape& other) const noexcept;

 private:
  std::uint8_t rank_ = 0;
  bool has_rank_ = true;
  std::array<std::int64_t, max_rank> extents_;
};

/// Whether the two shapes could be equal once everything about them is known.
RONDO_API bool compatible(const Shape& left, const Shape& right) noexcept;

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

/// A shape as `[2,?]`, and a type as `f32[2,?]`.
RONDO_API std::string to_string(const Shape& shape);
RONDO_API std::string to_string(const TensorType& type);

}  // namespace rondo
