// A thread for each piece of work that waits for a disk, which lasts only as long as the work.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <utility>

#include "actor/own_threads.hpp"

namespace rondo {

/// Safe from any thread.
class BlockingThreads {
 public:
  /// `on_end` is called once `work` has returned and has been destroyed.
  void start(std::function<void()> work, std::function<void()> on_end) {
    const std::lock_guard lock(mutex_);
    entries_.remove_if([](const Entry& entry) { return entry.has_ended.load(); });
    entries_.emplace_back(std::move(work), std::move(on_end));
  }

  /// For when all the work has ended.
  void join() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
  }

 private:
  struct Entry {
    Entry(std::function<void()> its_work, std::function<void()> on_end)
        : work(std::move(its_work)), thread("rondo/disk", [this, on_end = std::move(on_end)] {
            std::exchange(work, nullptr)();
            on_end();
            has_ended = true;
          }) {}

    std::function<void()> work;
    std::atomic<bool> has_ended = false;
    OwnThread thread;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace rondo
