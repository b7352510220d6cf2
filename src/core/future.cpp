#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "core/spin_lock.hpp"
#include "core/waiter.hpp"

namespace rondo::detail {
namespace {

using Listener = FutureCore::Listener;

class Locked {
 public:
  explicit Locked(std::atomic<bool>& flag) noexcept : lock_{flag} { lock_.lock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { lock_.unlock(); }

 private:
  BasicSpinLock<std::atomic<bool>&> lock_;
};

// The listeners that this thread has still to call, while it is calling one. No fiber is switched
// meanwhile, since a listener may not wait.
struct Backlog {
  Listener* first = nullptr;
  Listener** end = &first;
};
thread_local Backlog* backlog = nullptr;

void work_off(Backlog& due) noexcept {
  while (due.first != nullptr) {
    Listener& listener = *std::exchange(due.first, due.first->next);
    if (due.first == nullptr) due.end = &due.first;
    listener.notify(listener);
  }
}

Status why_no_wait(const Waiter* waiter) {
  const Locals& here = locals();
  if (here.waits_refused) {
    return {Code::failed_precondition,
            "a kernel, a task or a callback may not wait for a future; use Future::then"};
  }
  if (here.parker == nullptr && waiter != nullptr && waiter->is_forked()) return forked_child();
  return {};
}

}  // namespace

FutureCore::FutureCore(FutureCores needs) noexcept : is_link_(true), needs_(std::move(needs)) {
  for (const auto& need : needs_) {
    borrows_ = borrows_ || need->borrows_;
    if (!waiter_) waiter_ = need->waiter_;
  }
}

bool FutureCore::listen(Listener& listener) noexcept {
  const Locked locked(locked_);
  if (ready()) return false;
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

void FutureCore::on_ready(std::function<void()> callback) {
  struct Callback : Listener {
    std::function<void()> call;
  };
  auto owned = std::make_unique<Callback>();
  owned->call = std::move(callback);
  owned->notify = [](Listener& listener) noexcept {
    std::unique_ptr<Callback>(static_cast<Callback*>(&listener))->call();
  };
  Listener& listener = *owned.release();
  if (listen(listener)) return;
  const NoWaiting no_waiting;
  listener.notify(listener);
}

Listener* FutureCore::publish(Status status) noexcept {
  status_ = std::move(status);
  FutureCores needs;
  const Locked locked(locked_);
  ready_.store(true, std::memory_order_release);
  needs.swap(needs_);
  // Under the lock, so that a watcher that has been taken back is no longer being called.
  while (watchers_ != nullptr) {
    Listener& watcher = *std::exchange(watchers_, watchers_->next);
    watcher.notify(watcher);
  }
  Listener* oldest = nullptr;
  while (listeners_ != nullptr)
    oldest = std::exchange(listeners_, std::exchange(listeners_->next, oldest));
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

Status FutureCore::wait() {
  if (ready()) return status_;
  if (Status refusal = why_no_wait(waiter_.get()); !refusal.ok()) return refusal;
  if (Parker* const parker = locals().parker) {
    if (Status broken = parker->park(*this, std::nullopt); !broken.ok()) return broken;
  } else if (waiter_) {
    waiter_->wait(*this);
  } else {
    sleep_until_ready(*this);
  }
  // The load in ready orders this read, however the waiter learnt of the end.
  return ready() ? status_ : Status(Code::internal, "a wait ended before its future was ready");
}

// A thread that ran kernels meanwhile could overstay its limit, so it only sleeps.
bool FutureCore::wait_for(double seconds) {
  if (ready() || !(seconds > 0)) return ready();
  const Instant limit = std::chrono::steady_clock::now() + to_duration(seconds);
  Status refusal = why_no_wait(waiter_.get());
  if (refusal.ok() && locals().parker != nullptr) refusal = locals().parker->park(*this, limit);
  if (!refusal.ok()) throw Error(refusal);
  if (locals().parker == nullptr) sleep_until_ready(*this, limit);
  return ready();
}

void FutureCore::recall() noexcept {
  if (ready() || (waiter_ && waiter_->is_forked())) return;
  cancel();
  if (!locals().waits_refused && (wait().ok() || ready())) return;
  // What this future waits for may be among the listeners behind the one that is running.
  if (backlog != nullptr) work_off(*backlog);
  Backlog* const outer = std::exchange(backlog, nullptr);
  waiter_ ? waiter_->wait(*this) : sleep_until_ready(*this);
  backlog = outer;
}

// A loop, since a chain may be of any length.
void FutureCore::walk(bool cancels, FunctionRef<void(FutureCore&)> visit) {
  FutureCores unvisited;
  std::unordered_set<std::shared_ptr<FutureCore>> seen;
  for (FutureCore* core = this; core != nullptr;) {
    const std::size_t before = unvisited.size();
    {
      const Locked locked(core->locked_);
      core->was_cancelled_ = core->was_cancelled_ || cancels;
      std::ranges::copy_if(core->needs_, std::back_inserter(unvisited),
                           [](const auto& need) { return !need->ready(); });
    }
    if (unvisited.size() == before) visit(*core);
    for (core = nullptr; core == nullptr && !unvisited.empty(); unvisited.pop_back()) {
      if (seen.insert(unvisited.back()).second) core = unvisited.back().get();
    }
  }
}

void FutureCore::cancel() {
  walk(true, [](FutureCore& source) {
    if (source.cancel_ && !source.ready()) source.cancel_();
  });
}

void FutureCore::visit_sources(FunctionRef<void(const FutureCore&)> visit) {
  walk(false, [&](FutureCore& source) { visit(source); });
}

void FutureCore::need(std::shared_ptr<FutureCore> other) {
  FutureCores needs{other};
  bool cancels = false;
  {
    const Locked locked(locked_);
    needs.swap(needs_);
    cancels = was_cancelled_;
  }
  if (cancels) other->cancel();
}

void refuse_ok_error() {
  throw Error(Code::invalid_argument, "set_error needs a status that is not ok");
}

void refuse_settled_promise() {
  throw Error(Code::failed_precondition, "the promise is settled already");
}

}  // namespace rondo::detail
