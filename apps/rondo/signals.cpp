#include "signals.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>

namespace rondo::command {
namespace {

// timeout(1) and some shells deliver one signal twice, to the process and to its group. A clean
// stop gets this long before a second signal counts.
constexpr std::chrono::milliseconds grace{250};

sigset_t handled_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT}) sigaddset(&signals, signal);
  return signals;
}

}  // namespace

Signals::Signals() {
  const sigset_t signals = handled_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  listener_ = std::jthread([this](const std::stop_token& closing) { listen(closing); });
}

Signals::~Signals() {
  listener_.request_stop();
  pthread_kill(listener_.native_handle(), SIGINT);
}

std::unique_ptr<Signals, Signals::StopAnswering> Signals::on_quit(std::function<void()> answer) {
  set_answer(std::move(answer));
  return {this, {}};
}

void Signals::set_answer(std::function<void()> answer) {
  const std::lock_guard lock(answer_mutex_);
  answer_ = std::move(answer);
}

int Signals::wait_for_stop() {
  const sigset_t signals = handled_signals();
  int signal = 0;
  while (sigwait(&signals, &signal) == 0 && signal == SIGQUIT) {
    const std::lock_guard lock(answer_mutex_);
    if (answer_) answer_();
  }
  return signal;
}

void Signals::listen(const std::stop_token& closing) {
  wait_for_stop();
  if (closing.stop_requested()) return;
  const auto deadline = std::chrono::steady_clock::now() + grace;
  source_.request_stop();

  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, closing, deadline, [] { return false; });
  if (closing.stop_requested()) return;
  const int signal = wait_for_stop();
  if (closing.stop_requested()) return;
  const sigset_t signals = handled_signals();
  std::signal(signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(signal);
}

}  // namespace rondo::command
