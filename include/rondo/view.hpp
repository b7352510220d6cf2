// The caller's own memory, as a collective is given it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <type_traits>

#include "rondo/device.hpp"
#include "rondo/export.h"
#include "rondo/shape.hpp"

namespace rondo {

namespace detail {

template <class T>
concept Element = std::is_arithmetic_v<T> || std::is_same_v<const T, const F16> ||
                  std::is_same_v<const T, const BF16>;

/// `long long` is a type of its own, though as wide as `std::int64_t`.
template <class T>
constexpr DType element_dtype() noexcept {
  if constexpr (std::is_integral_v<T> && sizeof(T) == sizeof(std::int64_t)) {
    return std::is_signed_v<T> ? DType::i64 : DType::u64;
  } else {
    return dtype_of<T>;
  }
}

template <class Range>
using ElementOf = typename decltype(std::span(std::declval<Range&>()))::element_type;

}  // namespace detail

/// Contiguous, row-major elements that Rondo only reads. It owns nothing.
class RONDO_API ConstView {
 public:
  /// A span, or a vector or an array that outlives the call's future.
  template <detail::Element T, std::size_t Count>
  ConstView(std::span<T, Count> elements) noexcept
      : data_(elements.data()),
        type_{detail::element_dtype<T>(), {static_cast<std::int64_t>(elements.size())}} {}
  template <class Range>
    requires detail::Element<detail::ElementOf<Range>>
  ConstView(Range& elements) noexcept : ConstView(std::span(elements)) {}

  /// For the tensors of another library. `strides`, if given, are in elements; a call that is
  /// given a view with gaps, or in another order, fails with `invalid_argument`.
  ConstView(const void* data, DType dtype, const Shape& shape,
            std::span<const std::int64_t> strides = {}) noexcept;
  ConstView(const void* data, DType dtype, const Shape& shape,
            std::initializer_list<std::int64_t> strides) noexcept
      : ConstView(data, dtype, shape, std::span(strides)) {}

  /// A view of this one's elements that says that they are on the card of the replica's device.
  [[nodiscard]] ConstView on_gpu(GpuMemory where) const noexcept {
    ConstView view = *this;
    view.gpu_memory_ = where;
    return view;
  }

  [[nodiscard]] const std::optional<GpuMemory>& gpu_memory() const noexcept { return gpu_memory_; }
  [[nodiscard]] const void* data() const noexcept { return data_; }
  [[nodiscard]] const TensorType& type() const noexcept { return type_; }
  [[nodiscard]] bool is_contiguous() const noexcept { return is_contiguous_; }

 private:
  const void* data_;
  TensorType type_;
  bool is_contiguous_ = true;
  std::optional<GpuMemory> gpu_memory_;
};

/// Contiguous, row-major elements that Rondo may write. A view owns nothing.
class View : public ConstView {
 public:
  template <detail::Element T, std::size_t Count>
    requires(!std::is_const_v<T>)
  View(std::span<T, Count> elements) noexcept : ConstView(elements) {}
  template <class Range>
    requires detail::Element<detail::ElementOf<Range>> &&
             (!std::is_const_v<detail::ElementOf<Range>>)
  View(Range& elements) noexcept : ConstView(elements) {}

  View(void* data, DType dtype, const Shape& shape,
       std::span<const std::int64_t> strides = {}) noexcept
      : ConstView(data, dtype, shape, strides) {}
  View(void* data, DType dtype, const Shape& shape,
       std::initializer_list<std::int64_t> strides) noexcept
      : ConstView(data, dtype, shape, strides) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it keeps the view writable
  [[nodiscard]] View on_gpu(GpuMemory where) const noexcept {
    return View(ConstView::on_gpu(where));
  }

 private:
  explicit View(const ConstView& view) noexcept : ConstView(view) {}
};

}  // namespace rondo
