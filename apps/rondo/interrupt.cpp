#include "interrupt.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>

namespace rondo::command {
namespace {

// timeout(1) and some shells deliver one signal twice, to the process and to its group. A clean
// stop gets this long before a second signal counts.
constexpr std::chrono::milliseconds grace{250};

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

void listen(const std::stop_token& closing, const std::stop_source& source) {
  const sigset_t signals = stop_signals();
  int signal = 0;
  sigwait(&signals, &signal);
  if (closing.stop_requested()) return;
  const auto deadline = std::chrono::steady_clock::now() + grace;
  source.request_stop();

  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, closing, deadline, [] { return false; });
  if (!closing.stop_requested()) sigwait(&signals, &signal);
  if (closing.stop_requested()) return;
  std::signal(signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(signal);
}

}  // namespace

Interrupt::Interrupt() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  listener_ = std::jthread(listen, source_);
}

Interrupt::~Interrupt() {
  listener_.request_stop();
  pthread_kill(listener_.native_handle(), SIGINT);
}

}  // namespace rondo::command
