// An actor's queue: messages from any thread are handled one at a time, in the order posted.
#pragma once

#include <atomic>

#include "actor/scheduler.hpp"

namespace rondo {

/// A mailbox has no thread of its own. The sender that finds it idle handles messages for one turn,
/// and leaves the rest to the scheduler. So handlers are short and never wait, and a handler that
/// posts to its own mailbox returns before that message is handled.
class Mailbox : private Task {
 public:
  explicit Mailbox(Scheduler& scheduler) noexcept;
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;

  void post(Task& message, Function handler) noexcept;
  /// Posts a function, which takes an allocation.
  void call(std::function<void()> function);

  /// Whether every message so far has been handled. The acquire pairs with the release that left it
  /// idle, so what the handlers did can then be seen.
  [[nodiscard]] bool is_idle() const noexcept {
    return posted_.load(std::memory_order_acquire) == this;
  }

 private:
  void drain(std::size_t most) noexcept;
  /// Refills `taken_`, or goes idle and gives false.
  bool take() noexcept;

  Scheduler& scheduler_;
  /// Newest first. `this`, which is never a message, stands for idle; null, for busy and empty.
  std::atomic<Task*> posted_;
  /// Oldest first. Only the thread that is draining touches it.
  Task* taken_ = nullptr;
};

}  // namespace rondo
