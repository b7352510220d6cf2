#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <unordered_set>

#include "core/failure_log.hpp"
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

// Relaxed: only futures that a coroutine has made are sure to come after it, and it made them.
std::atomic<std::uint64_t> coroutines_started = 0;

void call(Listener& listener) noexcept {
  Trigger& running = locals().trigger;
  const Trigger outer = std::exchange(running, listener.trigger);
  listener.notify(listener);
  running = outer;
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
  listener.trigger = trigger_from_here();
  const Locked locked(locked_);
  if (ready()) {
    listener.trigger.follow(trigger_);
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
  call(listener);
}

Listener* FutureCore::publish(Status status) noexcept {
  if (!status.ok()) failure_watch_ = watch_failure(status, waiter());
  status_ = std::move(status);
  FutureCores needs;
  FutureCores followers;
  if (is_link_) trigger_ = trigger_from_here();
  const Locked locked(locked_);
  for (const std::shared_ptr<FutureCore>& need : needs_) {
    if (need->ready()) trigger_.follow(need->trigger_);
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
    listeners_->trigger.follow(trigger_);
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

void FutureCore::recall() noexcept {
  if (const Waiter* const helper = waiter(); helper != nullptr && helper->is_forked()) return;
  FutureCores spared = give_up();
  wait_for_stop();
  // The other copies of a future may have been in a callback or a frame that is now gone.
  while (!spared.empty()) {
    const std::shared_ptr<FutureCore> core = std::move(spared.back());
    spared.pop_back();
    if (core->copies_ != 0 || core->ready() || !core->heeds_cancel()) continue;
    std::ranges::move(core->give_up(), std::back_inserter(spared));
    core->wait_for_stop();
  }
}

FutureCores FutureCore::give_up() {
  FutureCores stopping{unowned()};
  std::unordered_set<const FutureCore*> is_stopping{this};
  // For each future that may be held elsewhere, the copies that the stopping links hold: one a
  // need.
  std::unordered_map<const FutureCore*, std::uint32_t> own_copies;
  FutureCores spared;
  for (std::size_t next = 0; next < stopping.size(); ++next) {
    FutureCore& link = *stopping[next];
    FutureCores needs;
    std::uint64_t owns_from = 0;
    {
      const Locked locked(link.locked_);
      link.wishes_ |= to_give_up;
      needs = link.needs_;
      owns_from = link.owns_from_;
    }
    for (const std::shared_ptr<FutureCore>& need : needs) {
      if (need->ready() || is_stopping.contains(need.get())) continue;
      if (need->epoch_ < owns_from && ++own_copies[need.get()] < need->copies_) {
        spared.push_back(need);
        continue;
      }
      own_copies.erase(need.get());
      is_stopping.insert(need.get());
      stopping.push_back(need);
      const Locked locked(need->locked_);
      need->owns_from_ = std::min(need->owns_from_, owns_from);
    }
  }
  const auto is_spared = [&](const auto& core) { return own_copies.contains(core.get()); };
  std::erase_if(spared, std::not_fn(is_spared));
  for (const std::shared_ptr<FutureCore>& link : stopping) {
    const Locked locked(link->locked_);
    std::erase_if(link->needs_, is_spared);
  }
  for (const std::shared_ptr<FutureCore>& core : stopping) {
    if (core->cancel_ && !core->ready()) core->cancel_();
    if (!core->heeds_cancel()) core->call_those_that_gave_up();
  }
  for (const std::shared_ptr<FutureCore>& core : spared) core->call_those_that_gave_up();
  return spared;
}

// The caller holds this future's lock. No link's lock is held while that of its need is taken.
bool FutureCore::is_given_up_by(const Listener& listener) const noexcept {
  const FutureCore* const link = listener.link;
  if (link == nullptr || (link->wishes_ & to_give_up) == 0) return false;
  if (!heeds_cancel()) return true;
  const Locked locked(link->locked_);
  return std::ranges::none_of(link->needs_, [&](const auto& need) { return need.get() == this; });
}

void FutureCore::wait_for_stop() noexcept {
  const FutureCores sources = sources_of({unowned()});
  if (std::ranges::none_of(sources, &FutureCore::is_produced_here)) return wait_regardless();
  // Code that drops its own future cannot wait for itself, but it can for the rest.
  for (const std::shared_ptr<FutureCore>& source : sources) {
    if (source->borrows() && !source->is_produced_here()) source->wait_regardless();
  }
}

// A loop, since a chain may be of any length.
FutureCores FutureCore::walk(FutureCores unvisited, std::uint8_t wishes) {
  FutureCores sources;
  std::unordered_set<std::shared_ptr<FutureCore>> seen;
  while (!unvisited.empty()) {
    const std::shared_ptr<FutureCore> core = std::move(unvisited.back());
    unvisited.pop_back();
    if (!seen.insert(core).second) continue;
    const std::size_t before = unvisited.size();
    const Locked locked(core->locked_);
    core->wishes_ |= wishes;
    std::ranges::copy_if(core->needs_, std::back_inserter(unvisited),
                         [](const auto& need) { return !need->ready(); });
    if (unvisited.size() == before) sources.push_back(core);
  }
  return sources;
}

FutureCores FutureCore::sources_of(FutureCores futures) { return walk(std::move(futures), 0); }

void FutureCore::pass_on(std::uint8_t wishes) {
  for (const std::shared_ptr<FutureCore>& source : walk({unowned()}, wishes)) {
    if (source->cancel_ && !source->ready()) source->cancel_();
    if ((wishes & to_give_up) != 0 && !source->heeds_cancel()) source->call_those_that_gave_up();
  }
}

void FutureCore::cancel() { pass_on(to_cancel); }

void FutureCore::abandon() { pass_on(to_cancel | to_give_up); }

void FutureCore::call_those_that_gave_up() noexcept {
  Listener* abandoned = nullptr;
  {
    const Locked locked(locked_);
    for (Listener** place = &listeners_; *place != nullptr;) {
      Listener& listener = **place;
      if (is_given_up_by(listener)) {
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

std::uint64_t FutureCore::current_epoch() noexcept {
  return coroutines_started.load(std::memory_order_relaxed);
}

void FutureCore::mark_coroutine() noexcept {
  owns_from_ = epoch_ = coroutines_started.fetch_add(1, std::memory_order_relaxed) + 1;
  mark_borrowing();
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
  if (const std::uint8_t wishes = link->wishes_; wishes == to_give_up) {
    link->give_up();
  } else if (wishes != 0) {
    link->pass_on(wishes);
  }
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
  throw Error(Code::cancelled,
              "the wait was broken off, since what it was for was dropped or stopped");
}

}  // namespace rondo::detail
