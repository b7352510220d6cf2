#include "signals.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <system_error>

#include "rondo/status.hpp"

namespace rondo::command {
namespace {

// timeout(1) and some shells deliver one signal twice, to the process and to its group. A clean
// stop gets this long before a second signal counts.
constexpr std::chrono::milliseconds grace{250};

sigset_t handled_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT}) sigaddset(&signals, signal);
  for (const int warning : {SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
    // One that the job was started with ignored, as by nohup, stays so.
    struct sigaction action = {};
    sigaction(warning, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, warning);
  }
  return signals;
}

}  // namespace

Signals::Signals() : handled_(handled_signals()) {
  pthread_sigmask(SIG_BLOCK, &handled_, nullptr);
  try {
    listener_ = std::jthread([this](const std::stop_token& closing) { listen(closing); });
  } catch (const std::system_error& error) {
    throw Error(Code::resource_exhausted,
                "the thread that takes signals cannot start: " + error.code().message() +
                    "; raise the limit on threads (ulimit -u, or the cgroup's pids.max)");
  }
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

// A warning may be repeated, as SIGXCPU is each second, and SIGTERM may follow it. Neither must cut
// the save short, so only Ctrl-C and SIGTERM are counted.
int Signals::wait_for_stop() {
  int signal = 0;
  while (sigwait(&handled_, &signal) == 0 && signal != SIGINT && signal != SIGTERM) {
    if (signal != SIGQUIT) {
      source_.request_stop();
      continue;
    }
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
  std::signal(signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &handled_, nullptr);
  std::raise(signal);
}

}  // namespace rondo::command
