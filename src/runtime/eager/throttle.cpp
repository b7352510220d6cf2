#include "runtime/eager/throttle.hpp"

#include <algorithm>
#include <utility>

namespace rondo {

void Throttle::wait_for_room(const Load& load) {
  const std::size_t limit = memory_.limit();
  // Asking the devices what they hold takes their locks.
  if (bytes_ + load.bytes <= limit / 16 || locals().waits_refused) return;
  while (locals().parker == nullptr || !locals().parker->is_stopped()) {
    const Future<void> end = next_end();
    // The other half is for the calls' results.
    const std::size_t room =
        std::max((limit - std::min(limit, memory_.bytes_in_use())) / 2, limit / 16);
    const std::size_t pending = bytes_;
    if (pending == 0 || pending + load.bytes <= room + grace_) return;
    if (end.wait_for(stall_after_)) continue;
    const bool goes_on = calls_with_keys_ > 0;
    logger_.write(LogLevel::warning,
                  "stalled: an eager call has waited {} s for room under the memory limit, and "
                  "none of those pending, whose inputs take {} bytes, has ended{}",
                  to_seconds(stall_after_), pending,
                  goes_on ? "; it goes on, since they may be waiting for a later call" : "");
    if (goes_on) grace_ += room + load.bytes;
  }
}

Future<void> Throttle::next_end() {
  const std::lock_guard lock(mutex_);
  is_awaited_ = true;
  return waits_.emplace_back(nullptr, waiter_).future();
}

void Throttle::add(const Load& load) noexcept {
  bytes_ += load.bytes;
  if (load.has_keys) ++calls_with_keys_;
}

// The flag and the count are sequentially consistent: either a waiter sees this call gone, or this
// sees the waiter.
void Throttle::remove(const Load& load) noexcept {
  if (load.has_keys) --calls_with_keys_;
  if (bytes_.fetch_sub(load.bytes) == load.bytes && grace_ != 0) grace_ = 0;
  if (!is_awaited_) return;
  std::unique_lock lock(mutex_);
  is_awaited_ = false;
  std::vector<Promise<void>> waits = std::exchange(waits_, {});
  lock.unlock();
  for (Promise<void>& wait : waits) wait.set_value();
}

}  // namespace rondo
