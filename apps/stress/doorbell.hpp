// Lets the host wait through its scheduler, as it would for a run, until something has changed.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "actor/scheduler.hpp"

namespace rondo::stress {

class Doorbell {
 public:
  explicit Doorbell(std::shared_ptr<Scheduler> scheduler) : scheduler_(std::move(scheduler)) {}

  /// Safe from any thread.
  void ring() {
    if (auto promise = replace(std::nullopt)) promise->set_value();
  }

  /// Tests `holds` after each ring. False if the scheduler gave up waiting.
  [[nodiscard]] bool wait_until(FunctionRef<bool()> holds) {
    while (true) {
      Promise<void> promise({}, scheduler_);
      const Future<void> rung = promise.future();
      replace(std::move(promise));
      if (holds()) return true;
      if (!rung.wait().ok()) return false;
    }
  }

 private:
  std::optional<Promise<void>> replace(std::optional<Promise<void>> promise) {
    const std::lock_guard lock(mutex_);
    return std::exchange(promise_, std::move(promise));
  }

  std::shared_ptr<Scheduler> scheduler_;
  std::mutex mutex_;
  std::optional<Promise<void>> promise_;
};

}  // namespace rondo::stress
