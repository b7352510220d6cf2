// Names the seed when a scenario cannot do so itself, because the process crashes or hangs.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "core/time.hpp"

namespace rondo {
class Engine;
}

namespace rondo::stress {

/// A process may have one. After a hang it prints what is pending, and exits with status 1.
class Sentry {
 public:
  /// The seed after `replay_prefix` makes a command.
  Sentry(std::string replay_prefix, Duration patience);
  ~Sentry();

  /// Starts the patience afresh.
  void begin(std::uint64_t seed);
  void watch(const std::shared_ptr<Engine>& engine);

 private:
  void keep_watch(const std::stop_token& stop);
  [[noreturn]] void report_hang();

  std::string replay_prefix_;
  Duration patience_;
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  Instant limit_ = std::chrono::steady_clock::now() + patience_;
  std::weak_ptr<Engine> engine_;
  std::jthread thread_;
};

}  // namespace rondo::stress
