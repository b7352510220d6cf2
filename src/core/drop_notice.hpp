// Telling runtimes that an object which they keep something for, such as a variable, has gone.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace rondo {

/// A member of the object. Safe from any thread.
class DropNotice {
 public:
  DropNotice() = default;
  DropNotice(const DropNotice&) = delete;
  DropNotice& operator=(const DropNotice&) = delete;
  ~DropNotice() {
    for (const auto& [watcher, callback] : watchers_) {
      if (const auto alive = watcher.lock()) callback();
    }
  }

  /// As the object goes, on whichever thread, calls back if the watcher is still there. A watcher
  /// has one callback, which is the latest that it gave.
  void watch(const std::weak_ptr<const void>& watcher, std::function<void()> callback) const {
    const std::lock_guard lock(mutex_);
    std::erase_if(watchers_, [&](const auto& each) {
      return each.first.expired() ||
             (!each.first.owner_before(watcher) && !watcher.owner_before(each.first));
    });
    watchers_.emplace_back(watcher, std::move(callback));
  }

 private:
  mutable std::mutex mutex_;
  mutable std::vector<std::pair<std::weak_ptr<const void>, std::function<void()>>> watchers_;
};

}  // namespace rondo
