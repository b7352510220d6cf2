// What passes between a future and those that it waits for: cancels, drops, and borrowed memory.

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <unordered_set>

#include "core/future_lock.hpp"
#include "core/waiter.hpp"

namespace rondo::detail {
namespace {

// Relaxed: only futures that a coroutine has made are sure to come after it, and it made them.
std::atomic<std::uint64_t> coroutines_started = 0;

}  // namespace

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

}  // namespace rondo::detail
