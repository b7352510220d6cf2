// Work that replicas are about to wait for, which their own threads do while they have no fiber to
// run. Those threads are awake already, and have the data in their caches; the pool's may be
// neither. What they leave lying for a moment goes to the pool, so it advances while they compute.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <vector>

#include "actor/alarm.hpp"
#include "core/spin_lock.hpp"

namespace rondo {

/// Where one thread sleeps. The flag, and whatever a waker writes before it rings, must be
/// sequentially consistent: then either the sleeper sees the news, or the waker sees the flag.
class alignas(64) Bell {
 public:
  void sleep_until(FunctionRef<bool()> has_news);
  void ring() noexcept;

 private:
  std::atomic<bool> is_sleepy_ = false;
  std::mutex mutex_;
  std::condition_variable rung_;
};

/// Each thread has an index, from 0. Safe from any thread.
class IdleWork final : public Splitter {
 public:
  IdleWork(Scheduler& pool, std::size_t thread_count);

  [[nodiscard]] std::size_t thread_count() const noexcept { return bells_.size(); }
  [[nodiscard]] Bell& bell(std::size_t thread_index) noexcept { return bells_[thread_index]; }

  /// The thread of that index takes it first, and any other when it has none of its own.
  void post(Task& task, std::size_t thread_index) noexcept;
  void for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) override;

  [[nodiscard]] bool has_any() const noexcept { return offers_.load() > 0; }
  /// Runs a task, or a part of a loop. The thread must be in the default floating-point mode.
  void do_some(std::size_t thread_index) noexcept;

 private:
  struct Loop;
  /// The tasks of a thread, oldest first.
  struct Line {
    Task* first = nullptr;
    Task* last = nullptr;
    /// Whether one has been taken since the alarm last rang.
    bool has_moved = false;
  };

  /// `take_from` and `withdraw_if_spent` need the lock.
  [[nodiscard]] Task& take_from(Line& line) noexcept;
  void withdraw_if_spent(Loop& loop) noexcept;
  void ring_all() noexcept;
  void hand_over_if_left();

  Scheduler& pool_;
  std::deque<Bell> bells_;
  Alarm alarm_;

  /// Guards the rest, though the first may be read without it.
  alignas(64) SpinLock lock_;
  /// Tasks, and loops that have an index left.
  std::atomic<std::size_t> offers_ = 0;
  std::vector<Line> lines_;
  std::vector<Loop*> loops_;
};

}  // namespace rondo
