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
  const Locked locked(locked_);
  if (ready()) return false;
  // A link's wish is set before this lock is taken to look for its listeners.
  if (listener.link != nullptr && listener.link->wish_ == Wish::abandon && !heeds_cancel())
    return false;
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

void FutureCore::on_ready(std::function<void()> callback, const FutureCore* link) {
  struct Callback : Listener {
    std::function<void()> call;
  };
  auto owned = std::make_unique<Callback>();
  owned->call = std::move(callback);
  owned->link = link;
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
  FutureCores followers;
  const Locked locked(locked_);
  ready_.store(true, std::memory_order_release);
  needs.swap(needs_);
  followers.swap(followers_);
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
  Waiter* const helper = waiter();
  if (Status refusal = why_no_wait(helper); !refusal.ok()) return refusal;
  if (Parker* const parker = locals().parker) {
    if (Status broken = parker->park(*this, std::nullopt); !broken.ok()) return broken;
  } else if (helper != nullptr) {
    helper->wait(*this);
  } else {
    sleep_until_ready(*this);
  }
  // The load in ready orders this read, however the waiter learnt of the end.
  return ready() ? status_ : Status(Code::internal, "a wait ended before its future was ready");
}

// A thread that ran kernels meanwhile could overstay its limit, so it only sleeps.
bool FutureCore::wait_for(double seconds) {
  if (ready()) return true;
  Parker* const parker = locals().parker;
  if (!(seconds > 0)) {
    // A replica that polls must not keep its thread from the one that it is polling for.
    if (parker != nullptr) parker->yield();
    return ready();
  }
  const Instant limit = std::chrono::steady_clock::now() + to_duration(seconds);
  Status refusal = why_no_wait(waiter());
  if (refusal.ok() && parker != nullptr) refusal = parker->park(*this, limit);
  if (!refusal.ok()) throw Error(refusal);
  if (parker == nullptr) sleep_until_ready(*this, limit);
  return ready();
}

void FutureCore::wait_regardless() noexcept {
  if (!locals().waits_refused && (wait().ok() || ready())) return;
  // What this future waits for may be among the listeners behind the one that is running.
  if (backlog != nullptr) work_off(*backlog);
  Backlog* const outer = std::exchange(backlog, nullptr);
  Waiter* const helper = waiter();
  helper != nullptr ? helper->wait(*this) : sleep_until_ready(*this);
  backlog = outer;
}

void FutureCore::recall() noexcept {
  if (!borrows() || ready()) return;
  if (const Waiter* const helper = waiter(); helper != nullptr && helper->is_forked()) return;
  abandon();
  const FutureCores sources = sources_of({unowned()});
  if (std::ranges::none_of(sources, &FutureCore::is_produced_here)) return wait_regardless();
  // Code that drops its own future cannot wait for itself, but it can for the rest.
  for (const std::shared_ptr<FutureCore>& source : sources) {
    if (source->borrows() && !source->is_produced_here()) source->wait_regardless();
  }
}

// A loop, since a chain may be of any length.
FutureCores FutureCore::walk(FutureCores unvisited, Wish wish) {
  FutureCores sources;
  std::unordered_set<std::shared_ptr<FutureCore>> seen;
  while (!unvisited.empty()) {
    const std::shared_ptr<FutureCore> core = std::move(unvisited.back());
    unvisited.pop_back();
    if (!seen.insert(core).second) continue;
    const std::size_t before = unvisited.size();
    const Locked locked(core->locked_);
    core->wish_ = std::max(core->wish_.load(), wish);
    std::ranges::copy_if(core->needs_, std::back_inserter(unvisited),
                         [](const auto& need) { return !need->ready(); });
    if (unvisited.size() == before) sources.push_back(core);
  }
  return sources;
}

FutureCores FutureCore::sources_of(FutureCores futures) {
  return walk(std::move(futures), Wish::none);
}

void FutureCore::pass_on(Wish wish) {
  for (const std::shared_ptr<FutureCore>& source : walk({unowned()}, wish)) {
    if (source->cancel_ && !source->ready()) source->cancel_();
    if (wish == Wish::abandon && !source->heeds_cancel()) source->call_abandoned();
  }
}

void FutureCore::cancel() { pass_on(Wish::cancel); }

void FutureCore::abandon() { pass_on(Wish::abandon); }

void FutureCore::call_abandoned() noexcept {
  Listener* abandoned = nullptr;
  {
    const Locked locked(locked_);
    for (Listener** place = &listeners_; *place != nullptr;) {
      Listener& listener = **place;
      if (listener.link != nullptr && listener.link->wish_ == Wish::abandon) {
        *place = std::exchange(listener.next, abandoned);
        abandoned = &listener;
      } else {
        place = &listener.next;
      }
    }
  }
  notify(abandoned);
}

void FutureCore::mark_borrowing() noexcept {
  if (!is_link_) {
    // Relaxed: a source is marked before it is shared.
    borrows_.store(true, std::memory_order_relaxed);
    return;
  }
  FutureCores untold{unowned()};
  while (!untold.empty()) {
    const std::shared_ptr<FutureCore> link = std::move(untold.back());
    untold.pop_back();
    const Locked locked(link->locked_);
    link->borrows_ = true;
    std::ranges::move(link->followers_, std::back_inserter(untold));
    link->followers_.clear();
  }
}

void FutureCore::need(const std::shared_ptr<FutureCore>& link, FutureCores others) {
  bool borrows = false;
  std::shared_ptr<Waiter> waiter;
  for (const std::shared_ptr<FutureCore>& other : others) {
    const Locked locked(other->locked_);
    borrows = borrows || other->borrows_;
    if (!waiter) waiter = other->waiter_;
    if (other->is_link_ && !other->borrows_ && !other->ready()) other->followers_.push_back(link);
  }
  {
    const Locked locked(link->locked_);
    others.swap(link->needs_);
    if (!link->waiter_) link->waiter_ = std::move(waiter);
  }
  if (borrows && !link->borrows()) link->mark_borrowing();
  if (const Wish wish = link->wish_; wish != Wish::none) link->pass_on(wish);
  if (Parker* const parker = locals().parker) parker->note_link(link);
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
  throw Error(Code::cancelled, "the wait for a promise was broken off");
}

}  // namespace rondo::detail
