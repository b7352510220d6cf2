#include "collective/exchange.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

namespace rondo {
namespace {

const Algorithm& choose_algorithm(const CollectiveCall& call) {
  if (call.kind == CollectiveKind::broadcast) return tree_broadcast;
  // Where ranks share memory, `direct` moves less than the ring does at every size.
  return call.algorithm == AlgorithmChoice::ring ? ring_all_reduce : direct_all_reduce;
}

Tensor make_output(Member& member, std::size_t ranks) {
  const CollectiveCall& call = *member.call;
  const bool unchanged = ranks == 1 || (call.kind == CollectiveKind::broadcast &&
                                        std::cmp_equal(call.root, member.rank));
  if (unchanged || member.input.is_unique()) return member.input;
  return member.allocator->allocate(member.input.type());
}

}  // namespace

void Exchange::prepare(std::span<Member* const> members, const CollectiveTuning& tuning) {
  members_.assign(members.begin(), members.end());
  const Member& first = *members[0];
  const auto in_elements = [&](std::size_t bytes) {
    return static_cast<std::int64_t>(
        std::max<std::size_t>(bytes / size_of(first.input.dtype()), 1));
  };
  algorithm_ = &choose_algorithm(*first.call);
  layout_ = {.ranks = members.size(),
             .count = first.input.count(),
             .root = static_cast<std::size_t>(first.call->root),
             .segment = in_elements(tuning.segment_bytes),
             .least_slice = in_elements(tuning.least_slice_bytes)};
  is_small_ = first.input.bytes() * members.size() <= tuning.least_slice_bytes;

  for (Member* member : members) member->output = make_output(*member, members.size());
  access_.open(members_, *algorithm_);
  while (ranks_.size() < members.size()) ranks_.emplace_back();
  for (std::size_t rank = 0; rank < members.size(); ++rank) {
    Rank& each = ranks_[rank];
    each.exchange = this;
    each.rank = rank;
    each.steps = members.size() == 1 ? 0 : algorithm_->step_count(layout_, rank);
    each.ended_steps = 0;
  }
}

void Exchange::start(std::unique_ptr<Exchange> exchange, std::size_t here) noexcept {
  // From here it belongs to its unfinished ranks, of which this function counts as one.
  Exchange& self = *exchange.release();
  const std::size_t ranks = self.members_.size();
  const auto busy =
      std::count_if(self.ranks_.begin(), self.ranks_.begin() + static_cast<std::ptrdiff_t>(ranks),
                    [](const Rank& rank) { return rank.steps > 0; });
  // Relaxed: spawning a rank publishes it.
  self.unfinished_.store(static_cast<std::size_t>(busy) + 1, std::memory_order_relaxed);
  const bool do_here = self.is_small_ && self.scheduler_.is_inside();
  // A thread runs first what it spawned last, and thieves take the rest.
  for (std::size_t later = 1; later <= ranks; ++later) {
    Rank& rank = self.ranks_[(here + later) % ranks];
    if (rank.steps == 0) continue;
    do_here ? self.advance(rank) : self.scheduler_.spawn(rank, resume);
  }
  self.leave(here);
}

void Exchange::resume(Task& task) noexcept {
  auto& rank = static_cast<Rank&>(task);
  rank.exchange->advance(rank);
}

void Exchange::advance(Rank& self) noexcept {
  std::size_t turn = scheduler_.next_turn().steps;
  for (std::int64_t index = self.ended_steps; index < self.steps; ++index) {
    const Step step = algorithm_->step(layout_, self.rank, index);
    // Nobody waits for a step that wrote nothing, so it need not be published.
    if (step.count == 0) continue;
    if (turn-- == 0) return scheduler_.spawn(self, resume);
    if (step.after > 0 && must_wait(self, ranks_[step.peer], step.after)) return;
    access_.perform(self.rank, step);
    publish(self, index + 1);
  }
  leave(self.rank);
}

bool Exchange::must_wait(Rank& self, Rank& peer, std::int64_t steps) noexcept {
  const std::lock_guard lock(peer.lock);
  if (peer.ended_steps >= steps) return false;
  self.next = std::exchange(peer.followers, &self);
  return true;
}

void Exchange::publish(Rank& self, std::int64_t ended_steps) noexcept {
  Task* followers = nullptr;
  {
    const std::lock_guard lock(self.lock);
    self.ended_steps = ended_steps;
    followers = std::exchange(self.followers, nullptr);
  }
  while (followers != nullptr) scheduler_.spawn(*std::exchange(followers, followers->next), resume);
}

void Exchange::leave(std::size_t rank) noexcept {
  // Pairs with itself: every rank's reads and writes come before any member is ended.
  if (unfinished_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  access_.close();
  // All inputs go first, so that a result written in place has one owner when it is next used.
  for (Member* member : members_) member->input.reset();
  for (std::size_t later = 1; later <= members_.size(); ++later) {
    Member& member = *members_[(rank + later) % members_.size()];
    member.ended(member);
  }
  home_.give(std::unique_ptr<Exchange>(this));
}

}  // namespace rondo
