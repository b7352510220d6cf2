// Starting threads that are Rondo's own, directly or inside a library. A thread inherits its signal
// mask and its name from the one that starts it, so there is no moment at which it lacks them.
#pragma once

#include <pthread.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "core/time.hpp"

namespace rondo {

/// What the name of each of Rondo's threads starts with, which tells them from the host's.
/// A host's threads take its file's name, which has no slash.
inline constexpr std::string_view own_thread_prefix = "rondo/";

/// Threads that this one starts while it lives take no signal that is sent to the process.
class StartingOwnThreads {
 public:
  /// `name` starts with `own_thread_prefix`, and has at most 15 bytes.
  explicit StartingOwnThreads(const char* name) noexcept {
    sigset_t blocked;
    sigfillset(&blocked);
    // A fault is sent to the thread that made it, and the host's handler must see it.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT})
      sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &mask_);
    pthread_getname_np(pthread_self(), name_.data(), name_.size());
    pthread_setname_np(pthread_self(), name);
  }
  StartingOwnThreads(const StartingOwnThreads&) = delete;
  StartingOwnThreads& operator=(const StartingOwnThreads&) = delete;
  ~StartingOwnThreads() {
    pthread_setname_np(pthread_self(), name_.data());
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  sigset_t mask_{};
  std::array<char, 16> name_{};
};

/// A thread of Rondo's. It takes no signals, and may run on all of the process's cores, even if the
/// thread that starts it is pinned.
class OwnThread {
 public:
  static constexpr std::size_t usual_stack_bytes = std::size_t{8} << 20;

  /// `name` is as for `StartingOwnThreads`. Throws `resource_exhausted` if the system refuses.
  OwnThread(const char* name, std::function<void()> body,
            std::size_t stack_bytes = usual_stack_bytes);
  OwnThread(const OwnThread&) = delete;
  OwnThread& operator=(const OwnThread&) = delete;
  /// Waits for the body to return.
  ~OwnThread();

  /// For how long it has run on a core.
  [[nodiscard]] Duration processor_time() const noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rondo
