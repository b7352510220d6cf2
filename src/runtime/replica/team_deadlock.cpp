// Deadlocks among a team's fibers. A member is *live* if anything but a teammate could make it go
// on, and so is every member that shares a pending instance with a live one. The rest are stuck.
// It runs in the rendezvous, where no call can start or stop waiting meanwhile.

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <mutex>

#include "core/fail.hpp"
#include "graph/wait_for.hpp"
#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {
namespace {

constexpr std::chrono::milliseconds time_between_looks{20};

bool is_over(const std::weak_ptr<detail::FutureCore>& link) {
  const auto held = link.lock();
  return !held || held->ready();
}

}  // namespace

void Team::note_link(std::size_t rank, const std::shared_ptr<detail::FutureCore>& link) {
  RankState& rank_state = rank_states_[rank];
  const std::lock_guard lock(rank_state.lock);
  // Sweeping each time that the list has doubled costs a constant for each link.
  if (rank_state.links.size() >= rank_state.next_sweep) {
    std::erase_if(rank_state.links, is_over);
    rank_state.next_sweep = 2 * rank_state.links.size() + 16;
  }
  rank_state.links.push_back(link);
}

bool Team::has_pending_links() {
  return std::ranges::any_of(rank_states_, [](RankState& rank_state) {
    const std::lock_guard lock(rank_state.lock);
    while (!rank_state.links.empty() && is_over(rank_state.links.back()))
      rank_state.links.pop_back();
    return !rank_state.links.empty();
  });
}

// A link may turn to another wait with no word to the team, and may be long to follow. So while
// there are any, the looks go by the clock.
void Team::break_deadlocks_soon() {
  if (left_ == rank_states_.size() || is_look_due_) return;
  if (!has_pending_links()) return break_deadlocks();
  is_look_due_ = true;
  call_after(time_between_looks, [](Team& self) {
    self.is_look_due_ = false;
    if (self.running_ != 0) return;
    self.break_deadlocks();
    self.break_deadlocks_soon();
  });
}

bool Team::waits_only_for_teammates(RankState& rank_state) const {
  // The fiber is looked at first: once it is seen to wait, all its own calls have been counted.
  boost::unordered_flat_set<const detail::FutureCore*> sources;
  {
    const std::lock_guard lock(rank_state.lock);
    if (rank_state.awaited == nullptr && !rank_state.has_left) return false;
    detail::FutureCores pending;
    if (rank_state.awaited != nullptr) pending.push_back(rank_state.awaited->unowned());
    for (const auto& link : rank_state.links) {
      if (auto held = link.lock(); held && !held->ready()) pending.push_back(std::move(held));
    }
    for (const auto& source : detail::FutureCore::sources_of(std::move(pending)))
      sources.insert(source.get());
  }
  std::size_t waiting = 0;
  for (const Member& member : rank_state.waiting) {
    const auto& call = static_cast<const Call&>(member);
    if (call.meeting->team == 0 || call.ends_anyway()) return false;
    sources.erase(&call);
    ++waiting;
  }
  return sources.empty() && waiting == rank_state.calls;
}

void Team::break_deadlocks() {
  if (std::ranges::all_of(rank_states_,
                          [](const RankState& rank_state) { return rank_state.waiting.empty(); }))
    return;
  Rendezvous& rendezvous = engine_->rendezvous();

  // A member's vertex has the number of its rank, and ends if the member is live.
  WaitForGraph waits;
  for (std::size_t rank = 0; rank < rank_states_.size(); ++rank) waits.add_any_of();
  const std::size_t outside = waits.add_all_of();
  std::vector<std::pair<const Instance*, std::size_t>> pending;
  boost::unordered_flat_set<const Instance*> seen;
  for (std::size_t rank = 0; rank < rank_states_.size(); ++rank) {
    if (!waits_only_for_teammates(rank_states_[rank])) waits.add_wait(rank, outside);
    for (const Member& call : rank_states_[rank].waiting) {
      const Instance* const instance = rendezvous.find(call.key);
      if (call.meeting->team == 0 || !seen.insert(instance).second) continue;
      const std::size_t vertex = pending.emplace_back(instance, waits.add_any_of()).second;
      for (std::size_t participant = 0; participant < call.meeting->participants(); ++participant) {
        const std::size_t member = *group_.rank_of(call.meeting->device(participant));
        waits.add_wait(vertex, member);
        waits.add_wait(member, vertex);
      }
    }
  }
  waits.solve();

  std::vector<const Instance*> stuck;
  for (const auto& [instance, vertex] : pending) {
    if (!waits.ends(vertex)) stuck.push_back(instance);
  }
  if (stuck.empty()) return;
  const Status cause =
      crossed_waits(stuck.size(), [&, now = engine_->scheduler().now()](std::size_t index) {
        return describe(*stuck[index], now);
      });
  for (const Instance* instance : stuck) rendezvous.fail(instance->key, cause);
}

}  // namespace rondo
