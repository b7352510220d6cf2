#include "actor/caller_slot.hpp"

#include "core/spin_lock.hpp"

namespace rondo {

bool CallerSlot::take_unless_ready(detail::FutureCore& future) {
  if (!is_taken_.exchange(true)) return true;
  if (spin_until([&] { return future.ready(); })) return false;

  Sleeper self;
  self.slot = this;
  self.notify = [](detail::FutureCore::Listener& listener) noexcept {
    auto& sleeper = static_cast<Sleeper&>(listener);
    const std::lock_guard lock(sleeper.slot->mutex_);
    sleeper.is_ready = true;
    sleeper.woken.notify_one();
  };
  if (!future.watch(self)) return false;

  std::unique_lock lock(mutex_);
  sleepers_.push_back(self);
  ++sleeping_;
  self.woken.wait(lock, [&] { return self.is_ready || !is_taken_.exchange(true); });
  --sleeping_;
  sleepers_.erase(sleepers_.iterator_to(self));
  const bool has_slot = !self.is_ready;
  // This thread may have been woken for a slot that it no longer needs.
  if (!is_taken_ && !sleepers_.empty()) sleepers_.front().woken.notify_one();
  lock.unlock();
  future.unwatch(self);
  return has_slot;
}

void CallerSlot::leave() noexcept {
  is_taken_ = false;
  if (sleeping_ == 0) return;
  const std::lock_guard lock(mutex_);
  if (!sleepers_.empty()) sleepers_.front().woken.notify_one();
}

}  // namespace rondo
