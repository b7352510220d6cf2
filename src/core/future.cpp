// Settling a future, calling its listeners, and waiting for it.

#include "core/failure_log.hpp"
#include "core/future_lock.hpp"
#include "core/waiter.hpp"

namespace rondo::detail {
namespace {

using Listener = FutureCore::Listener;

// The listeners that this thread has still to call, while it is calling one. No fiber is switched
// meanwhile, since a listener may not wait.
struct Backlog {
  Listener* first = nullptr;
  Listener** end = &first;
};
thread_local Backlog* backlog = nullptr;

void call(Listener& listener) noexcept {
  Locals& here = locals();
  const Trigger outer = std::exchange(here.trigger, listener.trigger);
  here.latest_coroutine = {};
  listener.notify(listener);
  here.trigger = outer;
}

void work_off(Backlog& due) noexcept {
  while (due.first != nullptr) {
    Listener& listener = *std::exchange(due.first, due.first->next);
    if (due.first == nullptr) due.end = &due.first;
    call(listener);
  }
}

Status why_no_wait(const Waiter* waiter) {
  const Locals& here = locals();
  if (here.waits_refused) {
    return {Code::failed_precondition,
            "a kernel, a task or a callback may not wait for a future; use Future::then"};
  }
  if (waiter != nullptr && waiter->is_forked()) return forked_child();
  return {};
}

}  // namespace

FutureCore::Producing::Producing(const FutureCore* future) noexcept
    : future_(future), outer_(std::exchange(locals().producing, this)) {}

FutureCore::Producing::~Producing() { locals().producing = outer_; }

bool FutureCore::is_produced_here() const noexcept {
  for (const Producing* each = locals().producing; each != nullptr; each = each->outer_) {
    if (each->future_ == this) return true;
  }
  return false;
}

Waiter* FutureCore::waiter() noexcept {
  if (!is_link_) return waiter_.get();
  const Locked locked(locked_);
  return waiter_.get();
}

bool FutureCore::listen(Listener& listener) noexcept {
  if (!is_link_ && waiter_ && !ready()) waiter_->hurry();
  const Locked locked(locked_);
  if (ready()) {
    if (after_run_ != 0) listener.trigger.run = after_run_;
    return false;
  }
  // A link gives up before this lock is taken to look for its listeners.
  if (is_given_up_by(listener)) return false;
  listener.next = std::exchange(listeners_, &listener);
  return true;
}

bool FutureCore::watch(Listener& watcher) noexcept {
  const Locked locked(locked_);
  if (ready()) return false;
  watcher.next = std::exchange(watchers_, &watcher);
  return true;
}

void FutureCore::unwatch(Listener& watcher) noexcept {
  const Locked locked(locked_);
  for (Listener** link = &watchers_; *link != nullptr; link = &(*link)->next) {
    if (*link != &watcher) continue;
    *link = watcher.next;
    return;
  }
}

void FutureCore::on_ready(std::function<void()> callback, const FutureCore* link,
                          std::uint32_t line) {
  struct Callback : Listener {
    std::function<void()> call;
  };
  auto owned = std::make_unique<Callback>();
  owned->trigger = trigger_from_here(callback.target_type().name(), line);
  owned->call = std::move(callback);
  owned->link = link;
  owned->notify = [](Listener& listener) noexcept {
    std::unique_ptr<Callback>(static_cast<Callback*>(&listener))->call();
  };
  Listener& listener = *owned.release();
  if (listen(listener)) return;
  const NoWaiting no_waiting;
  call(listener);
}

Listener* FutureCore::publish(Status status) noexcept {
  if (!status.ok()) failure_watch_ = watch_failure(status, waiter());
  status_ = std::move(status);
  FutureCores needs;
  FutureCores followers;
  if (is_link_) follow_run(locals().trigger.run);
  const Locked locked(locked_);
  for (const std::shared_ptr<FutureCore>& need : needs_) {
    if (need->ready()) follow_run(need->after_run_);
  }
  ready_.store(true, std::memory_order_release);
  needs.swap(needs_);
  followers.swap(followers_);
  // Under the lock, so that a watcher that has been taken back is no longer being called.
  while (watchers_ != nullptr) {
    Listener& watcher = *std::exchange(watchers_, watchers_->next);
    watcher.notify(watcher);
  }
  Listener* oldest = nullptr;
  while (listeners_ != nullptr) {
    if (after_run_ != 0) listeners_->trigger.run = after_run_;
    oldest = std::exchange(listeners_, std::exchange(listeners_->next, oldest));
  }
  return oldest;
}

void FutureCore::notify(Listener* listeners) noexcept {
  if (listeners == nullptr) return;
  Backlog own;
  Backlog& due = backlog != nullptr ? *backlog : own;
  for (*due.end = listeners; *due.end != nullptr;) due.end = &(*due.end)->next;
  if (&due != &own) return;
  const NoWaiting no_waiting;
  backlog = &own;
  work_off(own);
  backlog = nullptr;
}

const Status& FutureCore::outcome() const noexcept {
  if (!status_.ok()) note_read_by_callback(status_);
  return status_;
}

Status FutureCore::wait() {
  if (ready() && status_.ok()) return {};
  Status status = wait_until_ready();
  if (status.ok()) status = status_;
  if (!status.ok()) locals().waits_refused ? note_read_by_callback(status) : note_read(status);
  return status;
}

Status FutureCore::wait_until_ready() {
  if (ready()) return {};
  Waiter* const helper = waiter();
  if (Status refusal = why_no_wait(helper); !refusal.ok()) return refusal;
  if (Parker* const parker = locals().parker) {
    if (Status broken = parker->park(*this, std::nullopt); !broken.ok()) return broken;
  } else if (helper != nullptr) {
    helper->wait(*this);
  } else {
    sleep_until_ready(*this);
  }
  // The load in ready orders the caller's reads, however the waiter learnt of the end.
  return ready() ? Status() : Status(Code::internal, "a wait ended before its future was ready");
}

// A thread that ran kernels meanwhile could overstay its limit, so it only sleeps.
bool FutureCore::wait_for(double seconds) {
  if (ready()) return true;
  Parker* const parker = locals().parker;
  if (!(seconds > 0)) {
    if (const Waiter* const helper = waiter(); helper != nullptr && helper->is_forked())
      throw Error(forked_child());
    // A replica that polls must not keep its thread from the one that it is polling for.
    if (parker != nullptr) parker->yield();
    return ready();
  }
  const Instant limit = std::chrono::steady_clock::now() + to_duration(seconds);
  Status refusal = why_no_wait(waiter());
  if (refusal.ok() && parker != nullptr) refusal = parker->park(*this, limit);
  if (!refusal.ok()) throw Error(refusal);
  if (parker != nullptr) return ready();
  Waiter* const helper = waiter();
  helper != nullptr ? helper->wait_until(*this, limit) : sleep_until_ready(*this, limit);
  return ready();
}

void FutureCore::wait_regardless() noexcept {
  if (!locals().waits_refused && (wait_until_ready().ok() || ready())) return;
  // What this future waits for may be among the listeners behind the one that is running.
  if (backlog != nullptr) work_off(*backlog);
  Backlog* const outer = std::exchange(backlog, nullptr);
  Waiter* const helper = waiter();
  helper != nullptr ? helper->wait(*this) : sleep_until_ready(*this);
  backlog = outer;
}

void refuse_ok_error() {
  throw Error(Code::invalid_argument, "set_error needs a status that is not ok");
}

void refuse_settled_promise() {
  throw Error(Code::failed_precondition, "the promise is settled already");
}

void refuse_moved_future() {
  throw Error(Code::failed_precondition, "this future has been moved from; keep a copy instead");
}

void refuse_abandoned_wait() {
  throw Error(Code::cancelled,
              "the wait was broken off, since what it was for was dropped or stopped");
}

}  // namespace rondo::detail
