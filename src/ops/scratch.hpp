// A thread's own working memory inside a kernel.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

namespace rondo::ops {

/// The elements are unset, and start on a cache line. They come from the heap only if they take
/// more than `InlineBytes`, since small work does not repay that.
template <class T, std::size_t InlineBytes = 4096>
class Scratch {
 public:
  explicit Scratch(std::int64_t count)
      : data_(count * sizeof(T) > InlineBytes ? ::operator new(count * sizeof(T), line)
                                              : inline_.data()) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != inline_.data()) ::operator delete(data_, line);
  }

  [[nodiscard]] T* data() const noexcept { return static_cast<T*>(data_); }

 private:
  static constexpr std::align_val_t line{64};
  alignas(64) std::array<std::byte, InlineBytes> inline_;
  void* data_;
};

}  // namespace rondo::ops
