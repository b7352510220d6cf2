#include "actor/idle_work.hpp"

#include <thread>
#include <utility>

namespace rondo {
namespace {

// Each ring takes a core from a replica for some microseconds.
constexpr std::chrono::milliseconds time_between_rings{2};

}  // namespace

void Bell::sleep_until(FunctionRef<bool()> has_news) {
  std::unique_lock lock(mutex_);
  is_sleepy_ = true;
  rung_.wait(lock, has_news);
  is_sleepy_ = false;
}

void Bell::ring() noexcept {
  if (!is_sleepy_) return;
  const std::lock_guard lock(mutex_);
  rung_.notify_one();
}

struct IdleWork::Loop {
  FunctionRef<void(std::int64_t)> body;
  /// The owner takes indices from the front, and helpers from the back. So a thread tends to get
  /// the same ones each time, whose data it still has.
  std::int64_t front = 0;
  std::int64_t back = 0;
  std::atomic<std::size_t> helpers = 0;
};

IdleWork::IdleWork(Scheduler& pool, std::size_t thread_count)
    : pool_(pool),
      bells_(thread_count),
      alarm_(pool, [this] { hand_over_if_left(); }),
      lines_(thread_count) {
  loops_.reserve(thread_count);
}

void IdleWork::post(Task& task, std::size_t thread_index) noexcept {
  {
    const std::lock_guard lock(lock_);
    Line& line = lines_[thread_index];
    task.next = nullptr;
    (line.first == nullptr ? line.first : line.last->next) = &task;
    line.last = &task;
    ++offers_;
  }
  ring_all();
  if (!alarm_.is_set()) alarm_.ring_by(pool_.now() + time_between_rings);
}

void IdleWork::ring_all() noexcept {
  for (Bell& each : bells_) each.ring();
}

Task& IdleWork::take_from(Line& line) noexcept {
  --offers_;
  line.has_moved = true;
  return *std::exchange(line.first, line.first->next);
}

void IdleWork::withdraw_if_spent(Loop& loop) noexcept {
  if (loop.front < loop.back) return;
  std::erase(loops_, &loop);
  --offers_;
}

void IdleWork::for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) {
  if (pool_.is_inside()) return pool_.for_each(count, body);
  Loop loop{.body = body, .back = count};
  std::unique_lock lock(lock_);
  loops_.push_back(&loop);
  ++offers_;
  while (loop.front < loop.back) {
    const std::int64_t index = loop.front++;
    withdraw_if_spent(loop);
    lock.unlock();
    if (index == 0) ring_all();
    body(index);
    lock.lock();
  }
  lock.unlock();
  while (!spin_until([&] { return loop.helpers == 0; })) std::this_thread::yield();
}

void IdleWork::do_some(std::size_t thread_index) noexcept {
  const NoWaiting no_waiting;
  std::unique_lock lock(lock_);
  for (std::size_t step = 0; step < lines_.size(); ++step) {
    Line& line = lines_[(thread_index + step) % lines_.size()];
    if (line.first == nullptr) continue;
    Task& task = take_from(line);
    lock.unlock();
    return task.run(task);
  }
  if (loops_.empty()) return;
  Loop& loop = *loops_[thread_index % loops_.size()];
  const std::int64_t index = --loop.back;
  ++loop.helpers;
  withdraw_if_spent(loop);
  lock.unlock();
  loop.body(index);
  --loop.helpers;
}

void IdleWork::hand_over_if_left() {
  std::unique_lock lock(lock_);
  std::vector<Task*> left;
  for (Line& line : lines_) {
    // A thread that is in a loop comes back to its line.
    const bool is_left = !line.has_moved && loops_.empty();
    while (is_left && line.first != nullptr) left.push_back(&take_from(line));
    line.has_moved = false;
  }
  lock.unlock();
  for (Task* task : left) pool_.spawn(*task);
  if (has_any()) alarm_.ring_by(pool_.now() + time_between_rings);
}

}  // namespace rondo
