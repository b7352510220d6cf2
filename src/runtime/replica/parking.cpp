// How a replica's fiber waits. All the atomics here are sequentially consistent.

#include <algorithm>
#include <mutex>

#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {
namespace {

// Work that can be cancelled may be using the replica's stack, so the replica waits for its end.
// Only a promise that the host holds is left behind.
bool cancel_and_expect_end(detail::FutureCore& future) {
  const bool will_end =
      future.borrows() || std::ranges::all_of(detail::FutureCore::sources_of({future.unowned()}),
                                              &detail::FutureCore::heeds_cancel);
  will_end ? future.abandon() : future.cancel();
  return will_end;
}

}  // namespace

Status Team::park(std::size_t rank, detail::FutureCore& future, std::optional<Instant> limit) {
  if (!rank_states_[rank].fiber.may_switch()) {
    return {
        Code::failed_precondition,
        "a replica may not wait inside a TBB loop, task or arena; wait after that has returned"};
  }
  if (Link* const link = engine_->cluster().link(); link != nullptr && !limit) {
    // The call may be waiting for a teammate on this thread.
    link->help_until([&] {
      if (!future.ready() && local_ranks_.size() > 1) rank_states_[rank].fiber.yield();
      return future.ready() || is_stopped_;
    });
  }
  if (!limit && !is_stopped_ && rank_states_[rank].fiber.linger(future)) return {};
  using Listener = detail::FutureCore::Listener;
  struct Watcher : Listener {
    Team* team;
    RankState* rank_state;
  };
  Watcher watcher{
      {[](Listener& self) noexcept {
        static_cast<Watcher&>(self).team->rouse(*static_cast<Watcher&>(self).rank_state);
      }},
      this,
      &rank_states_[rank]};
  if (!future.watch(watcher)) return {};

  bool has_cancelled = false;
  bool is_broken_off = false;
  while (!future.ready() && !is_broken_off &&
         !(limit && std::chrono::steady_clock::now() >= *limit)) {
    if (is_stopped_ && !std::exchange(has_cancelled, true)) {
      is_broken_off = !cancel_and_expect_end(future);
    } else {
      if (limit) rouse_at(rank, *limit);
      sleep(rank_states_[rank], limit ? nullptr : &future);
    }
  }
  future.unwatch(watcher);
  return is_broken_off && !future.ready() ? cause_ : Status();
}

void Team::sleep(RankState& rank_state, detail::FutureCore* awaited) {
  const auto show = [&](detail::FutureCore* future) {
    const std::lock_guard lock(rank_state.lock);
    rank_state.awaited = future;
  };
  show(awaited);
  rank_state.is_parked = true;
  stop_running();
  rank_state.fiber.suspend();
  if (rank_state.is_parked.exchange(false)) ++running_;
  show(nullptr);
}

// The fiber counts as running from here, so that replicas which take turns on one thread do not
// look for a deadlock at each of them.
void Team::rouse(RankState& rank_state) noexcept {
  if (rank_state.is_parked.exchange(false)) ++running_;
  rank_state.fiber.wake();
}

// A timer cannot be taken back, so a loop of timed waits shares one.
void Team::rouse_at(std::size_t rank, Instant limit) {
  Instant& alarm = rank_states_[rank].alarm;
  if (alarm <= limit && alarm > std::chrono::steady_clock::now()) return;
  alarm = limit;
  engine_->scheduler().call_at(limit, [weak = weak_from_this(), rank] {
    if (const auto self = weak.lock()) self->rouse(self->rank_states_[rank]);
  });
}

void Team::stop_running() {
  if (--running_ == 0) look_for_deadlock();
}

void Team::look_for_deadlock() {
  if (vote_context_) return;
  engine_->rendezvous().call([self = weak_from_this().lock()] { self->break_deadlocks_soon(); });
}

}  // namespace rondo
