// What a team that spans processes knows of its attached threads: which is blocked, and on what. A
// call that is merely pending proves nothing, since its thread may yet make the call that a peer
// waits for.

#include <algorithm>
#include <mutex>

#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {

/// The waiter of one member's futures.
class Team::Observer final : public detail::Waiter {
 public:
  Observer(std::weak_ptr<Team> team, std::size_t rank, std::shared_ptr<Waiter> inner)
      : team_(std::move(team)), rank_(rank), inner_(std::move(inner)) {}

  void wait(detail::FutureCore& future) override {
    observe(future, [&] { inner_->wait(future); });
  }
  void wait_until(detail::FutureCore& future, Instant limit) override {
    observe(future, [&] { inner_->wait_until(future, limit); });
  }

 private:
  void observe(detail::FutureCore& future, FunctionRef<void()> block) {
    const std::shared_ptr<Team> team = team_.lock();
    // Another thread's wait does not keep the member from making calls.
    if (!team || locals().waits_refused ||
        team->seats_[rank_].caller.load(std::memory_order_relaxed) != std::this_thread::get_id()) {
      return block();
    }
    Seat& seat = team->seats_[rank_];
    const auto show = [&](detail::FutureCore* awaited, Instant since,
                          std::optional<std::uint64_t> thread) {
      ++team->activity_;
      const std::lock_guard lock(seat.lock);
      seat.awaited = awaited;
      seat.awaited_since = since;
      seat.awaiting_thread = thread;
    };
    show(&future, team->engine_->scheduler().now(),
         team->engine_->cluster().callers().known_thread());
    block();
    show(nullptr, {}, {});
  }

  std::weak_ptr<Team> team_;
  std::size_t rank_;
  std::shared_ptr<Waiter> inner_;
};

void Team::observe_waits() {
  for (const std::size_t rank : local_ranks_) {
    Seat& seat = seats_[rank];
    seat.waiter = std::make_shared<Observer>(weak_from_this(), rank, std::move(seat.waiter));
  }
}

// The caller holds the seat's lock.
bool Team::is_long_blocked(const Seat& seat) const {
  return seat.awaited != nullptr &&
         engine_->scheduler().now() - seat.awaited_since >= engine_->rendezvous().stall_after();
}

std::optional<std::uint64_t> Team::thread_blocked_on(const Call& call) {
  if (is_closed_ || !ballot_ || call.ends_anyway()) return std::nullopt;
  Seat& seat = seats_[call.rank()];
  const std::lock_guard lock(seat.lock);
  if (!is_long_blocked(seat)) return std::nullopt;
  const auto is_call = [&](const auto& source) { return source.get() == &call; };
  return std::ranges::any_of(detail::FutureCore::sources_of({seat.awaited->unowned()}), is_call)
             ? seat.awaiting_thread
             : std::nullopt;
}

}  // namespace rondo
