// A lock for sections of a few instructions.
#pragma once

#include <atomic>
#include <thread>

namespace rondo {

inline void relax_processor() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/// Unlocking is one store, so whoever locks it next may destroy it.
class SpinLock {
 public:
  void lock() noexcept {
    // The acquire pairs with the release in unlock.
    for (int tries = 0; locked_.exchange(true, std::memory_order_acquire); ++tries) {
      // A holder that has lost its core needs this one.
      tries < 64 ? relax_processor() : std::this_thread::yield();
    }
  }
  void unlock() noexcept { locked_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> locked_ = false;
};

}  // namespace rondo
