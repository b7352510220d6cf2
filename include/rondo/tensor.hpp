// A contiguous, row-major array of one dtype.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>

#include "rondo/device.hpp"
#include "rondo/dtype.hpp"
#include "rondo/export.h"
#include "rondo/shape.hpp"

namespace rondo {

class Buffer;

namespace detail {
template <class T>
struct HeldSpan;
}

/// The most that one tensor may hold. More is `resource_exhausted`.
inline constexpr std::int64_t max_tensor_bytes = std::int64_t{1} << 36;

/// Copies share their elements, which live as long as any copy does, past the runtime's end too.
/// Copies may be used from different threads. Write only to a tensor that you have just made, or
/// that `is_unique`: Rondo relies on a value never changing under its readers.
class RONDO_API Tensor {
 public:
  /// No tensor at all, which is not the same as one without elements.
  Tensor() noexcept = default;
  /// Host memory whose elements are not yet set.
  Tensor(DType dtype, const Shape& shape);

  /// A copy of `elements`, which must number as many as `shape` holds.
  template <class T>
  static Tensor of(const Shape& shape, std::span<const T> elements) {
    Tensor tensor(dtype_of<T>, {static_cast<std::int64_t>(elements.size())});
    std::copy(elements.begin(), elements.end(), tensor.mutable_elements<T>().begin());
    return tensor.reshaped(shape);
  }
  template <class T>
  static Tensor of(const Shape& shape, std::initializer_list<T> elements) {
    return of(shape, std::span<const T>(elements));
  }
  template <class T>
  static Tensor scalar(T element) {
    return of<T>({}, {element});
  }

  /// A tensor over the caller's memory, with no copy. Rondo never writes to it, and the caller must
  /// not either until `release` is called: once, on any thread, when the last copy is gone. Throws
  /// `invalid_argument`, without calling it, if `data` is null or not aligned to an element.
  static Tensor borrow(const void* data, DType dtype, const Shape& shape,
                       std::function<void()> release = {});
  /// A tensor over the caller's memory on a card, with no copy, under the rules of `borrow`.
  /// `release` also waits for the kernels that read it.
  static Tensor borrow_gpu(const void* data, DType dtype, const Shape& shape, GpuMemory where,
                           std::function<void()> release = {});

  Tensor(const Tensor& other) noexcept;
  Tensor(Tensor&& other) noexcept
      : buffer_(std::exchange(other.buffer_, nullptr)),
        data_(std::exchange(other.data_, nullptr)),
        count_(std::exchange(other.count_, 0)),
        type_(other.type_) {}  // NOLINT(performance-move-constructor-init): both keep a type
  Tensor& operator=(const Tensor& other) noexcept;
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor() { reset(); }

  /// Lets go of the elements.
  void reset() noexcept {
    if (buffer_ != nullptr) release(std::exchange(buffer_, nullptr));
    data_ = nullptr;
    count_ = 0;
  }

  /// Whether this is a tensor at all. `if (value.get())` would mean to read an element instead.
  explicit operator bool() const& noexcept { return buffer_ != nullptr; }
  explicit operator bool() const&& = delete;
  [[nodiscard]] const TensorType& type() const noexcept { return type_; }
  [[nodiscard]] DType dtype() const noexcept { return type_.dtype; }
  [[nodiscard]] const Shape& shape() const noexcept { return type_.shape; }
  [[nodiscard]] std::int64_t count() const noexcept { return count_; }
  [[nodiscard]] std::size_t bytes() const noexcept {
    return static_cast<std::size_t>(count_) * size_of(dtype());
  }

  /// The card that holds the elements, or none if the host does.
  [[nodiscard]] std::optional<int> card() const noexcept;
  /// This tensor, or a copy of what is on a card. It waits for that copy, so it is not for a
  /// kernel.
  [[nodiscard]] Tensor to_host() const;

  /// Aligned to the size of an element. For a tensor on a card, the address is the card's.
  [[nodiscard]] const std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::byte* mutable_data() noexcept { return data_; }

  /// Throw `invalid_argument` unless T is the dtype's, and the host holds the elements. What a
  /// temporary gives keeps them alive, in a loop or in an `auto`, though not as a plain span.
  template <class T>
  [[nodiscard]] detail::HeldSpan<T> elements() const&& {
    return {elements<T>(), *this};
  }
  template <class T>
  [[nodiscard]] std::span<const T> elements() const& {
    check_readable(dtype_of<T>);
    return {reinterpret_cast<const T*>(data_), static_cast<std::size_t>(count_)};
  }
  template <class T>
  [[nodiscard]] std::span<T> mutable_elements() {
    return {reinterpret_cast<T*>(data_), elements<T>().size()};
  }

  /// Whether no other tensor shares these elements, and they are not borrowed.
  [[nodiscard]] bool is_unique() const noexcept;

  /// A tensor that shares this one's elements, under a shape of the same count.
  [[nodiscard]] Tensor reshaped(const Shape& shape) const;
  /// The elements from `offset` on, shared, as many as `shape` holds.
  [[nodiscard]] Tensor view(std::int64_t offset, const Shape& shape) const;

 private:
  friend class Buffer;
  static void release(Buffer* buffer) noexcept;
  void check_readable(DType wanted) const;

  Buffer* buffer_ = nullptr;
  std::byte* data_ = nullptr;
  std::int64_t count_ = 0;
  TensorType type_;
};

template <class T>
struct detail::HeldSpan : std::span<const T> {
  Tensor holder;
};

}  // namespace rondo
