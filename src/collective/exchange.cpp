#include "collective/exchange.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "actor/float_mode.hpp"
#include "actor/idle_work.hpp"
#include "collective/card_access.hpp"
#include "collective/rendezvous.hpp"
#include "collective/staged_steps.hpp"

namespace rondo {
namespace {

// Handing the work to other threads and hearing back takes as long as a pass over this many least
// slices of the members' memory.
constexpr std::size_t slices_worth_a_thread = 4;
constexpr std::size_t most_ranks_on_one_thread = 16;
// Past this, it pays to wake the pool's threads where there are more of them than members.
constexpr std::size_t most_bytes_for_few_threads = std::size_t{2} << 20;

IdleWork* idle_work_for(std::span<Member* const> members, std::size_t bytes) {
  IdleWork* const work = members[0]->idle_work;
  const bool fits =
      work != nullptr &&
      (members.size() >= work->thread_count() || bytes <= most_bytes_for_few_threads) &&
      std::ranges::all_of(members, &Member::idle_work);
  return fits ? work : nullptr;
}

}  // namespace

void Exchange::prepare(std::span<Member* const> members, const CollectiveTuning& tuning) {
  members_.assign(members.begin(), members.end());
  if (ranks_.size() < members.size()) ranks_ = std::vector<Rank>(members.size());
  arrangement_.arrange(members, tuning);
  const Algorithm* const algorithm = arrangement_.algorithm();
  if (algorithm != nullptr) choose_access(*algorithm);
  const bool ranks_take_steps = algorithm != nullptr && access_ != nullptr;
  is_sliced_ = ranks_take_steps && !queued_ && algorithm->hands_on;
  if (is_sliced_) sliced_.open(*algorithm, arrangement_.layout(), local_);
  const auto steps_of = [&](std::size_t rank) -> std::int64_t {
    if (is_sliced_) return rank < sliced_.slices() ? 1 : 0;
    return ranks_take_steps ? algorithm->step_count(arrangement_.layout(), rank) : 0;
  };

  std::size_t bytes = 0;
  for (std::size_t rank = 0; rank < members.size(); ++rank) {
    bytes += std::max(members[rank]->input.bytes(), members[rank]->output.bytes());
    Rank& each = ranks_[rank];
    each.exchange = this;
    each.rank = rank;
    each.steps = steps_of(rank);
    each.ended_steps = 0;
  }
  is_small_ = bytes < slices_worth_a_thread * tuning.least_slice_bytes &&
              members.size() <= most_ranks_on_one_thread;
  idle_work_ = queued_ || is_small_ ? nullptr : idle_work_for(members, bytes);
  idle_work_ != nullptr ? local_.use(*idle_work_) : local_.use(scheduler_);
}

void Exchange::choose_access(const Algorithm& algorithm) {
  const auto is_on_card = [](const Member* member) {
    return member->gpu != nullptr && (member->input.card() || member->output.card());
  };
  if (std::ranges::none_of(members_, is_on_card)) return local_.open(members_, algorithm);
  if (!can_use_cards(members_)) {
    local_.open(members_, algorithm);
    queued_ = make_staged_steps(members_, arrangement_, local_, scheduler_);
    access_ = nullptr;
    return;
  }
  std::unique_ptr<QueuedAccess> cards = make_card_access(members_, algorithm);
  access_ = cards.get();
  queued_ = std::move(cards);
}

void Exchange::start(std::unique_ptr<Exchange> exchange, std::size_t here) noexcept {
  // From here it belongs to whichever of its parts is still going on.
  Exchange& self = *exchange.release();
  if (!self.queued_) return self.start_ranks(here);
  // Calls to a card take too long for the rendezvous.
  self.scheduler_.spawn(self, [](Task& task) noexcept {
    auto& started = static_cast<Exchange&>(task);
    started.await(started.queued_->begin(), [](Task& again) noexcept {
      auto& begun = static_cast<Exchange&>(again);
      begun.failure_.ok() ? begun.start_ranks(0) : begun.finish_queued(false);
    });
  });
}

void Exchange::await(const Future<void>& work, Function then) noexcept {
  const auto note = [this, work] {
    if (failure_.ok()) failure_ = work.wait();
  };
  if (work.ready()) {
    note();
    return then(*this);
  }
  work.on_ready([this, note, then] {
    note();
    scheduler_.spawn(*this, then);
  });
}

// This function counts as one of the unfinished ranks.
void Exchange::start_ranks(std::size_t here) noexcept {
  const std::size_t ranks = members_.size();
  const auto busy =
      std::count_if(ranks_.begin(), ranks_.begin() + static_cast<std::ptrdiff_t>(ranks),
                    [](const Rank& rank) { return rank.steps > 0; });
  // Relaxed: spawning a rank publishes it.
  unfinished_.store(static_cast<std::size_t>(busy) + 1, std::memory_order_relaxed);
  const bool do_here = is_small_ && (scheduler_.is_inside() || has_default_float_mode());
  // A thread runs first what it spawned last, and thieves take the rest.
  for (std::size_t later = 1; later <= ranks; ++later) {
    Rank& rank = ranks_[(here + later) % ranks];
    if (rank.steps == 0) continue;
    do_here ? advance(rank) : spawn(rank);
  }
  leave(here);
}

// A rank that has come to the pool shows that the members' threads are busy.
void Exchange::spawn(Rank& rank) noexcept {
  rank.run = resume;
  if (idle_work_ == nullptr || scheduler_.is_inside()) return scheduler_.spawn(rank);
  idle_work_->post(rank, members_[rank.rank]->thread_index);
}

void Exchange::resume(Task& task) noexcept {
  auto& rank = static_cast<Rank&>(task);
  rank.exchange->advance(rank);
}

void Exchange::advance(Rank& self) noexcept {
  if (is_sliced_) {
    sliced_.perform(self.rank);
    return leave(self.rank);
  }
  std::size_t turn = scheduler_.next_turn().steps;
  for (std::int64_t index = self.ended_steps; index < self.steps; ++index) {
    const Step step = arrangement_.algorithm()->step(arrangement_.layout(), self.rank, index);
    // Nobody waits for a step that wrote nothing, so it need not be published.
    if (step.count == 0) continue;
    if (turn-- == 0) return spawn(self);
    if (step.after > 0 && must_wait(self, ranks_[step.peer], step.after)) return;
    access_->perform(self.rank, index, step);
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
  while (followers != nullptr)
    spawn(static_cast<Rank&>(*std::exchange(followers, followers->next)));
}

void Exchange::leave(std::size_t rank) noexcept {
  // Pairs with itself: every rank's reads and writes come before any member is ended.
  if (unfinished_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  queued_ ? finish_queued(true) : end_members(rank);
}

void Exchange::finish_queued(bool has_begun) noexcept {
  await(queued_->finish(has_begun), [](Task& task) noexcept {
    auto& self = static_cast<Exchange&>(task);
    if (self.failure_.ok()) return self.end_members(0);
    // Owners hear of every failure in the rendezvous.
    self.members_[0]->rendezvous->post(self, [](Task& message) noexcept {
      auto& failed = static_cast<Exchange&>(message);
      const Status cause = failed.members_[0]->cite(std::exchange(failed.failure_, {}));
      for (Member* member : failed.members_) member->status = cause;
      failed.end_members(0);
    });
  });
}

void Exchange::end_members(std::size_t here) noexcept {
  access_ = &local_;
  queued_.reset();
  // All inputs go first, so that a result written in place has one owner when it is next used.
  for (Member* member : members_) member->input.reset();
  for (std::size_t later = 1; later <= members_.size(); ++later) {
    Member& member = *members_[(here + later) % members_.size()];
    if (!member.status.ok()) member.output = member.lengths = {};
    member.end();
  }
  home_.give(std::unique_ptr<Exchange>(this));
}

}  // namespace rondo
