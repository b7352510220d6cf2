// Tells AddressSanitizer which stack is in use. In other builds it is empty.
#pragma once

#include <cstddef>
#include <span>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace rondo {

/// One side of a switch: it leaves its stack, and arrives on it again.
struct StackSwitch {
#if defined(__SANITIZE_ADDRESS__)
  void leave(std::span<const std::byte> to, bool for_good = false) noexcept {
    __sanitizer_start_switch_fiber(for_good ? nullptr : &saved, to.data(), to.size());
  }
  /// Gives the stack that was left.
  std::span<const std::byte> arrive() const noexcept {
    const void* bottom = nullptr;
    std::size_t size = 0;
    __sanitizer_finish_switch_fiber(saved, &bottom, &size);
    return {static_cast<const std::byte*>(bottom), size};
  }
  /// For the frames at the top of a fiber's stack, which never return.
  static void forget(std::span<const std::byte> frames) noexcept {
    __asan_unpoison_memory_region(frames.data(), frames.size());
  }

  void* saved = nullptr;
#else
  void leave(std::span<const std::byte> /*to*/, bool /*for_good*/ = false) noexcept {}
  std::span<const std::byte> arrive() const noexcept { return {}; }
  static void forget(std::span<const std::byte> /*frames*/) noexcept {}
#endif
};

}  // namespace rondo
