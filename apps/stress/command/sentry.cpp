#include "command/sentry.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdlib>

#include "runtime/engine.hpp"

// Null unless a sanitizer is linked in. Those end the process without a signal.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(void (*callback)());

namespace rondo::stress {
namespace {

using namespace std::chrono_literals;

// A signal handler can reach only globals.
std::atomic<const std::string*> current_prefix = nullptr;
std::atomic<std::uint64_t> current_seed = 0;

// Safe in a signal handler.
void print_replay() {
  const std::string* const prefix = current_prefix;
  if (prefix == nullptr) return;
  std::array<char, 24> digits{};
  const char* const end = std::to_chars(digits.begin(), digits.end(), current_seed.load()).ptr;
  for (const std::string_view part :
       std::initializer_list<std::string_view>{"\nstopped in a scenario; replay it with: ",
                                               *prefix,
                                               {digits.data(), end},
                                               "\nadd --print to read it\n"}) {
    if (write(STDERR_FILENO, part.data(), part.size()) < 0) return;
  }
}

void on_fatal_signal(int signal) {
  print_replay();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

Sentry::Sentry(std::string replay_prefix, Duration patience)
    : replay_prefix_(std::move(replay_prefix)),
      patience_(patience),
      thread_([this](const std::stop_token& stop) { keep_watch(stop); }) {
  current_prefix = &replay_prefix_;
  std::signal(SIGABRT, on_fatal_signal);
  if (__sanitizer_set_death_callback != nullptr) {
    __sanitizer_set_death_callback(print_replay);
  } else {
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) std::signal(signal, on_fatal_signal);
  }
}

Sentry::~Sentry() { current_prefix = nullptr; }

void Sentry::begin(std::uint64_t seed) {
  current_seed = seed;
  const std::lock_guard lock(mutex_);
  limit_ = std::chrono::steady_clock::now() + patience_;
}

void Sentry::watch(const std::shared_ptr<Engine>& engine) {
  const std::lock_guard lock(mutex_);
  engine_ = engine;
}

void Sentry::keep_watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (std::chrono::steady_clock::now() >= limit_) report_hang();
    stopped_.wait_until(lock, stop, Instant(limit_), [] { return false; });
  }
}

void Sentry::report_hang() {
  fmt::print(stderr, "seed {}: hang: it has not ended after {} s\n", current_seed.load(),
             to_seconds(patience_));
  print_replay();
  if (const std::shared_ptr<Engine> engine = engine_.lock()) {
    const Future<std::string> state = engine->describe();
    // A rendezvous that is itself stuck never answers, so this cannot be a wait.
    if (!state.ready()) std::this_thread::sleep_for(1s);
    fmt::print(stderr, "{}\n", state.ready() ? state.get() : "the rendezvous does not answer");
  }
  std::_Exit(1);
}

}  // namespace rondo::stress
