#include "runtime/device/pauses.hpp"

#include <algorithm>
#include <iterator>
#include <mutex>

#include "runtime/engine.hpp"

namespace rondo {

/// The future's callback may outlive the run, so the two share this.
struct Pauses::FeedPause {
  FeedPause(DeviceActor& its_device, SegmentState& paused) noexcept
      : device(its_device), segment(paused) {}

  DeviceActor& device;
  SegmentState& segment;
  /// Whoever sets it sends the segment on.
  std::atomic<bool> is_over = false;

  void end() noexcept {
    if (!is_over.exchange(true)) device.spawn(segment);
  }
};

bool Pauses::pause_for_feed(const Job& job, SegmentState& segment) noexcept {
  if (owner->request().late_feeds.empty()) return false;
  const LateFeed& feed = owner->request().late_feeds[job.detail];
  if (!feed.source || feed.source->ready()) return false;
  // Once the pause is noted, the run may end, and its request with it.
  const Future<Outputs> source = *feed.source;
  const auto pause = std::make_shared<FeedPause>(*job.device, segment);
  {
    const std::lock_guard lock(lock_);
    if (owner->failed()) return false;
    paused_feeds_.push_back(pause);
  }
  source.on_ready([pause] { pause->end(); });
  return true;
}

void Pauses::pause_for_work(const Job& job, SegmentState& segment) noexcept {
  const Future<void> work = *segment.work;
  bool is_late = false;
  std::vector<Future<void>> earlier;
  {
    const std::lock_guard lock(lock_);
    is_late = owner->failed();
    // A loop pauses once an iteration, so what has settled must go, and not under the lock.
    if (!is_late && unfinished_work_.size() >= prune_at_) {
      earlier.swap(unfinished_work_);
      std::ranges::remove_copy_if(earlier, std::back_inserter(unfinished_work_),
                                  [](const Future<void>& each) { return each.ready(); });
      prune_at_ = 2 * unfinished_work_.size() + least_pruned;
    }
    if (!is_late) unfinished_work_.push_back(work);
  }
  if (is_late) work.cancel();
  // The run, and then the runtime, may end while a host's thread is still inside this spawn.
  work.on_ready(
      [device = job.device, &segment, kept = owner->engine.waiter()] { device->spawn(segment); });
}

void Pauses::end_waits() noexcept {
  {
    // Whoever has the lock after this sees the failure.
    const std::lock_guard lock(lock_);
  }
  for (const std::shared_ptr<FeedPause>& pause : paused_feeds_) pause->end();
  if (unfinished_work_.empty()) return;
  // A cancel calls the host's code, which must not run in a handler or under a lock.
  owner->add_hold();
  owner->scheduler.spawn(*this, [](Task& task) noexcept {
    auto& self = static_cast<Pauses&>(task);
    for (const Future<void>& work : self.unfinished_work_) work.cancel();
    self.owner->let_go();
  });
}

void Pauses::clear() noexcept {
  paused_feeds_.clear();
  unfinished_work_.clear();
}

}  // namespace rondo
