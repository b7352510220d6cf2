// The seam between Rondo's logic and threads. The pool is its one form in the product; a simulator
// puts a seed in its place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "core/time.hpp"
#include "core/waiter.hpp"
#include "rondo/function_ref.hpp"

namespace rondo {

/// A piece of work, or a message, that lives inside its owner, so that passing it on allocates
/// nothing. It is in one place at a time, and may be used again as soon as `run` has been entered.
struct Task {
  using Function = void (*)(Task&) noexcept;

  Function run = nullptr;
  /// For whichever list holds it. A scheduler leaves it alone.
  Task* next = nullptr;
};

/// How much a thread does in one go, before it hands the rest back to the scheduler.
struct Turn {
  /// With none, a sender never drains a mailbox itself.
  std::size_t messages = 0;
  /// Nodes of a graph, or steps of an algorithm. At least one.
  std::size_t steps = 1;
};

/// Threads that can share a loop.
class Splitter {
 public:
  /// Calls `body`, which must not throw, for each index below `count`, and returns when all have
  /// ended. Outside a task, other threads may not help. This one takes no other work meanwhile.
  virtual void for_each(std::int64_t count, FunctionRef<void(std::int64_t)> body) = 0;

 protected:
  ~Splitter() = default;
};

/// Every call is safe from any thread.
class Scheduler : public detail::Waiter, public Splitter {
 public:
  /// A thread tends to run first what it spawned last, while the data is still in its cache.
  virtual void spawn(Task& task) noexcept = 0;
  /// The task goes behind those that are waiting. Work that may go on for ever must do this now and
  /// then, or it starves them.
  virtual void spawn_behind(Task& task) noexcept = 0;

  /// Whether this thread is running one of the scheduler's tasks, and so may do arithmetic.
  [[nodiscard]] virtual bool is_inside() const noexcept = 0;

  [[nodiscard]] virtual Turn next_turn() noexcept = 0;

  [[nodiscard]] virtual Instant now() const noexcept = 0;
  /// The callback must be short. It is not a task, and so runs even while tasks fill every thread.
  virtual void call_at(Instant when, std::function<void()> callback) = 0;
  /// Calls `callback` once, as `call_at` does, when the descriptor can be read. It must stay open
  /// until the clock stops. Gives false if this scheduler cannot watch descriptors.
  virtual bool call_when_readable(int /*descriptor*/, const std::function<void()>& /*callback*/) {
    return false;
  }
  /// Returns once no callback of `call_at` or `call_when_readable` is running, or ever will.
  virtual void stop_clock() noexcept = 0;

  /// For work that waits for a disk, and must not throw. It takes none of the threads that run
  /// tasks, and `finish` waits for it. Throws `resource_exhausted` if no thread can start.
  virtual void run_blocking(std::function<void()> work) { call_at(now(), std::move(work)); }

  /// The callback is called each time that the last task has ended. Set it before the first task.
  virtual void when_idle(std::function<void()> callback) = 0;

  /// Returns when no task is left.
  virtual void finish() = 0;
  /// Finishes, and ends its threads. After that, tasks run only in a thread that waits.
  virtual void end_threads() {}

  void spawn(Task& task, Task::Function run) noexcept {
    task.run = run;
    spawn(task);
  }
  void spawn_behind(Task& task, Task::Function run) noexcept {
    task.run = run;
    spawn_behind(task);
  }
};

}  // namespace rondo
