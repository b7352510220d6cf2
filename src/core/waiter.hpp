// How a thread or a fiber waits for a future, and where it may not.
#pragma once

#include <cstddef>
#include <optional>

#include "core/time.hpp"
#include "rondo/future.hpp"

namespace rondo {

/// How many forks lie between the process that loaded Rondo and this one.
[[nodiscard]] std::size_t fork_count() noexcept;

class detail::Waiter {
 public:
  virtual ~Waiter() = default;

  /// Returns once `future` is ready.
  virtual void wait(FutureCore& future) = 0;
  /// Returns once `future` is ready or `limit` has come, and does no other work meanwhile.
  virtual void wait_until(FutureCore& future, Instant limit);
  /// A callback now depends on one of its futures, which therefore nobody may come to wait for.
  virtual void hurry() noexcept {}

  /// Whether this process was forked from the one that has the waiter's threads.
  [[nodiscard]] bool is_forked() const noexcept { return fork_count() != forks_; }

 private:
  std::size_t forks_ = fork_count();
};

/// Why a runtime whose waiter `is_forked` takes no work, and is not waited for.
Status forked_child();

/// If nobody reads the failure, it goes to the log of the runtime that has `waiter`.
template <class T>
Future<T> failed_future(Status cause, std::shared_ptr<detail::Waiter> waiter = {}) {
  Promise<T> promise({}, std::move(waiter));
  Future<T> future = promise.future();
  promise.set_error(std::move(cause));
  return future;
}

/// A fiber's way to wait, which leaves its thread to other fibers.
class Parker {
 public:
  /// Returns once `future` is ready or `limit` has come, or else with why the wait was broken off.
  virtual Status park(detail::FutureCore& future, std::optional<Instant> limit) = 0;
  virtual void yield() = 0;
  /// Whether what it waits for is now being cancelled.
  [[nodiscard]] virtual bool is_stopped() const noexcept = 0;
  /// The fiber has made a chain or a coroutine, which may act for it while it is parked.
  virtual void note_link(const std::shared_ptr<detail::FutureCore>& link) = 0;

 protected:
  ~Parker() = default;
};

namespace detail {
struct HandlerFrame;
}

/// What belongs to the code that is running: to a fiber, or else to the thread. A thread that has
/// fibers swaps these at each switch.
struct Locals {
  bool waits_refused = false;
  /// Whether this thread polls the network or is likely to, so that no task need be started for it.
  bool will_poll = false;
  Parker* parker = nullptr;
  const detail::HandlerFrame* handlers = nullptr;
  const detail::FutureCore::Producing* producing = nullptr;
  detail::Trigger trigger{};
  /// The source of the latest coroutine that this callback has started, and how many in a row.
  std::pair<const char*, std::uint64_t> latest_coroutine{};
};
Locals& locals() noexcept;

/// Waits without doing other work: a short spin, then sleep.
void sleep_until_ready(detail::FutureCore& future, std::optional<Instant> limit = {});

/// While one lives, this thread is doing work that others may depend on. Its waits are refused, and
/// it has neither the fiber nor the handlers of the code that it interrupted.
class NoWaiting {
 public:
  NoWaiting() noexcept
      : outer_(std::exchange(locals(), {.waits_refused = true, .producing = locals().producing})) {}
  NoWaiting(const NoWaiting&) = delete;
  NoWaiting& operator=(const NoWaiting&) = delete;
  ~NoWaiting() { locals() = outer_; }

 private:
  Locals outer_;
};

}  // namespace rondo
