#include "core/waiter.hpp"

#include <unistd.h>

#include <condition_variable>
#include <mutex>

#include "core/spin_lock.hpp"

namespace rondo {

detail::Waiter::Waiter() noexcept : process_(getpid()) {}

bool detail::Waiter::is_forked() const noexcept { return getpid() != process_; }

Status forked_child() {
  return {Code::failed_precondition,
          "a forked child has none of its parent's threads, so this wait would never end; fork "
          "before Rondo starts, or exec"};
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
