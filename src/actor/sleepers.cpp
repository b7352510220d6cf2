#include "actor/sleepers.hpp"

#include <thread>

#include "core/spin_lock.hpp"

namespace rondo {
namespace {

// About as long as TBB's workers stay, so that a host's next run mostly finds the threads awake.
bool comes_soon(FunctionRef<bool()> has_work) {
  if (spin_until(has_work)) return true;
  for (int yields = 0; yields < 100 && !has_work(); ++yields) std::this_thread::yield();
  return has_work();
}

}  // namespace

void Sleepers::rest_until(FunctionRef<bool()> has_work) {
  while (!comes_soon(has_work)) {
    std::unique_lock lock(mutex_);
    ++asleep_;
    if (has_work()) {
      --asleep_;
      return;
    }
    woken_.wait(lock, [&] { return wakes_due_ > 0; });
    --wakes_due_;
    lock.unlock();
    for (int more = 0; more < 2 && has_work(); ++more) wake();
  }
}

void Sleepers::wake() noexcept {
  if (asleep_ == 0) return;
  {
    const std::lock_guard lock(mutex_);
    if (asleep_ == 0) return;
    --asleep_;
    ++wakes_due_;
  }
  woken_.notify_one();
}

}  // namespace rondo
