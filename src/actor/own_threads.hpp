// Starting threads that are Rondo's own, directly or inside a library. A thread inherits its signal
// mask and its name from the one that starts it, so there is no moment at which it lacks them.
#pragma once

#include <pthread.h>

#include <array>
#include <csignal>
#include <string_view>

namespace rondo {

/// What the name of each of Rondo's threads starts with, which tells them from the host's.
inline constexpr std::string_view own_thread_prefix = "rondo-";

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

}  // namespace rondo
