// Where a pool's threads rest while it has no task. Inside TBB they would spin for a millisecond
// first, and whoever brought the next task would have to wake every one of them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <mutex>

#include "rondo/function_ref.hpp"

namespace rondo {

/// Safe from any thread. Whatever `has_work` reads must be sequentially consistent: then either a
/// sleeper sees the work, or the waker sees the sleeper.
class Sleepers {
 public:
  /// Spins a moment and then sleeps, until `has_work` holds.
  void rest_until(FunctionRef<bool()> has_work);
  /// Call it after `has_work` has come to hold. It wakes one thread, and each wakes two more.
  void wake() noexcept;

 private:
  /// The threads that sleep, and for which no wake-up is due.
  std::atomic<std::size_t> asleep_ = 0;
  /// Guards `wakes_due_`, and changes of `asleep_`.
  std::mutex mutex_;
  std::size_t wakes_due_ = 0;
  std::condition_variable woken_;
};

}  // namespace rondo
