#include "core/waiter.hpp"

#include <pthread.h>

#include <condition_variable>
#include <mutex>

#include "core/spin_lock.hpp"

namespace rondo {

// The count changes only in a child that has one thread. Asking for the process's id would cost a
// system call in each run.
std::size_t fork_count() noexcept {
  static std::size_t count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

void detail::Waiter::wait_until(FutureCore& future, Instant limit) {
  sleep_until_ready(future, limit);
}

Status forked_child() {
  return {Code::failed_precondition,
          "a forked child has none of its parent's threads, so it cannot use its parent's runtime; "
          "make a runtime in the child"};
}

Locals& locals() noexcept {
  thread_local Locals current;
  return current;
}

void sleep_until_ready(detail::FutureCore& future, std::optional<Instant> limit) {
  if (spin_until([&] { return future.ready(); })) return;

  using Listener = detail::FutureCore::Listener;
  struct Sleeper : Listener {
    std::mutex mutex;
    std::condition_variable woken;
    bool done = false;
  } sleeper;
  sleeper.notify = [](Listener& listener) noexcept {
    auto& self = static_cast<Sleeper&>(listener);
    // Notified under the lock, so that the sleeper cannot leave and destroy these first.
    const std::lock_guard lock(self.mutex);
    self.done = true;
    self.woken.notify_one();
  };
  if (!future.watch(sleeper)) return;
  std::unique_lock lock(sleeper.mutex);
  const auto is_done = [&] { return sleeper.done; };
  if (!limit) return sleeper.woken.wait(lock, is_done);
  if (sleeper.woken.wait_until(lock, *limit, is_done)) return;
  lock.unlock();
  future.unwatch(sleeper);
}

}  // namespace rondo
