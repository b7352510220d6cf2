#include "runtime/replica/teams.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/failure_log.hpp"
#include "core/hash.hpp"
#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {
namespace {

// One call of `replicate`. It owns itself from `start` until its future has settled.
class ReplicaLaunch final : public detail::FutureState<void>, Task {
 public:
  ReplicaLaunch(const std::shared_ptr<Team>& team, std::function<void(Replica&)> body)
      : FutureState(team->engine().waiter(),
                    [weak = std::weak_ptr(team)] {
                      const auto held = weak.lock();
                      if (held && !held->engine().teams().gate().is_closed())
                        held->stop({Code::cancelled, "the replicas were cancelled"});
                    }),
        team_(team),
        body_(std::move(body)) {
    mark_borrowing();
  }

  static void start(const std::shared_ptr<ReplicaLaunch>& launch) {
    ReplicaLaunch& self = *launch;
    self.self_ = launch;
    // The last fiber may end before this loop does.
    const std::shared_ptr<Team> team = self.team_;
    if (team->local_ranks().empty()) return self.end({});
    for (const std::size_t rank : team->local_ranks()) {
      team->fiber(rank).start([&self, rank] { self.run_replica(rank); },
                              [&self, rank] {
                                self.team_->leave(
                                    rank, [&self](const Status& outcome) { self.end(outcome); });
                              });
    }
  }

 private:
  struct RankParker final : Parker {
    RankParker(Team& owner, std::size_t member) : team(owner), rank(member) {}
    Status park(FutureCore& future, std::optional<Instant> limit) override {
      return team.park(rank, future, limit);
    }
    void yield() override { team.fiber(rank).yield(); }
    [[nodiscard]] bool is_stopped() const noexcept override { return team.is_stopped(); }
    void note_link(const std::shared_ptr<FutureCore>& link) override { team.note_link(rank, link); }
    Team& team;
    std::size_t rank;
  };

  void run_replica(std::size_t rank) noexcept {
    RankParker parker(*team_, rank);
    const Producing producing(this);
    locals().parker = &parker;
    try {
      Replica replica = team_->replica(rank);
      body_(replica);
    } catch (...) {
      const Status cause = caught_status();
      // The future of `replicate` tells of it, so the calls that it fails need not.
      note_read(cause);
      // Most messages name a replica already, and those that a peer has passed on name the right
      // one.
      team_->stop(cause.message().starts_with("replica ")
                      ? cause
                      : with_context(team_->label(rank), cause));
    }
    locals().parker = nullptr;
  }

  // The body's destructor and the callbacks are the host's code, which must not run in a handler.
  void end(const Status& outcome) noexcept {
    // A failure of its own, which is logged if unread even though a replica has seen its cause.
    if (!outcome.ok()) outcome_ = restated(outcome);
    team_->engine().scheduler().spawn(*this, [](Task& task) noexcept {
      const std::shared_ptr<ReplicaLaunch> self =
          std::move(static_cast<ReplicaLaunch&>(task).self_);
      const std::shared_ptr<Team> team = std::move(self->team_);
      // The body may hold the last copy of this very future.
      const Producing producing(self.get());
      self->body_ = nullptr;
      self->settle(self->outcome_);
      team->engine().teams().gate().leave();
    });
  }

  std::shared_ptr<Team> team_;
  std::function<void(Replica&)> body_;
  Status outcome_;
  std::shared_ptr<ReplicaLaunch> self_;
};

// An id of the body that is the same in every process of one program, wherever that was loaded.
std::uint64_t identity_of(const std::function<void(Replica&)>& body, const void* function) {
  if (const auto* const plain = body.target<void (*)(Replica&)>())
    function = reinterpret_cast<const void*>(*plain);
  Dl_info file{};
  if (function == nullptr || dladdr(function, &file) == 0)
    return hash_text(body.target_type().name());
  return reinterpret_cast<std::uintptr_t>(function) -
         reinterpret_cast<std::uintptr_t>(file.dli_fbase);
}

std::size_t count_heard(const Team& team) {
  std::size_t heard = 0;
  for (std::size_t rank = 0; rank < team.group().size(); ++rank) heard += team.has_heard(rank);
  return heard;
}

}  // namespace

// The caller holds the mutex. A team is listed before it enters the gate, so that `close` finds it.
std::shared_ptr<Team> Teams::make_team(const Group& group,
                                       std::optional<FunctionRef<std::uint64_t()>> body) {
  // Sweeping each time that the list has doubled costs a constant for each team.
  if (teams_.size() >= next_sweep_) {
    std::erase_if(teams_, [](const auto& team) { return team.expired(); });
    next_sweep_ = 2 * teams_.size() + 16;
  }
  auto team = std::make_shared<Team>(engine_.shared_from_this(), group, body);
  teams_.push_back(team);
  return team;
}

Future<void> Teams::replicate(const Group& group, std::function<void(Replica&)> body,
                              const void* function) {
  bool is_inside = false;
  std::shared_ptr<Team> team;
  try {
    if (!body) refuse("replicate needs a function to call");
    if (engine_.scheduler().is_forked()) throw Error(forked_child());
    const auto identity = [&] { return identity_of(body, function); };
    std::unique_lock lock(mutex_);
    team = make_team(group, identity);
    lock.unlock();
    is_inside = gate_.enter();
    if (!is_inside) fail(Code::cancelled, "the runtime is shutting down");
    for (const std::size_t rank : team->local_ranks()) {
      carriers_.prepare(team->fiber(rank), *engine_.devices().rank_of(group[rank]));
      team->fiber(rank).on_switch(engine_.gpus().current_card_swapper(group[rank]));
    }
    const auto launch = std::make_shared<ReplicaLaunch>(team, std::move(body));
    team->join_vote();
    ReplicaLaunch::start(launch);
    return detail::FutureAccess::future<void>(launch);
  } catch (...) {
    const Status cause = caught_status();
    if (is_inside) {
      team->refuse_vote(cause);
      gate_.leave();
    }
    return failed_future<void>(cause);
  }
}

Replica Teams::attach(const Group& group, std::size_t rank) {
  if (engine_.scheduler().is_forked()) throw Error(forked_child());
  if (rank >= group.size()) {
    fail(Code::out_of_range, "there is no rank {}: those of group \"{}\" go from 0 to {}", rank,
         group.name(), group.size() - 1);
  }
  if (engine_.devices().rank_of(group[rank]) && !engine_.spread().is_local(group[rank])) {
    fail(Code::failed_precondition, "rank {} of group \"{}\" is in process {}; attach to it there",
         rank, group.name(), engine_.spread().process_of(group[rank]));
  }
  const std::lock_guard lock(mutex_);
  if (gate_.is_closed()) fail(Code::cancelled, "the runtime is shutting down");
  Attachments* chosen = nullptr;
  for (Attachments& each : attachments_) {
    if (each.team->group() != group) continue;
    if (each.is_attached[rank]) {
      fail(Code::failed_precondition,
           "rank {} of group \"{}\" is attached already; give each thread a rank of its own", rank,
           group.name());
    }
    if (chosen == nullptr && !each.is_forgotten && !each.team->has_heard(rank)) chosen = &each;
  }
  if (chosen == nullptr) {
    attachments_.push_back({make_team(group, std::nullopt), std::vector<bool>(group.size())});
    chosen = &attachments_.back();
    chosen->team->join_vote();
  }
  chosen->is_attached[rank] = true;
  return chosen->team->replica(rank);
}

void Teams::detach(const Team& team, std::size_t rank) noexcept {
  const std::lock_guard lock(mutex_);
  for (Attachments& each : attachments_) {
    if (each.team.get() == &team) each.is_attached[rank] = false;
  }
  drop_idle_attachments();
}

void Teams::forget_aborts(const Group& group) {
  const std::lock_guard lock(mutex_);
  for (Attachments& each : attachments_) {
    if (each.team->group() == group && count_heard(*each.team) > 0) each.is_forgotten = true;
  }
  drop_idle_attachments();
}

void Teams::drop_idle_attachments() noexcept {
  std::erase_if(attachments_, [](const Attachments& each) {
    if (std::find(each.is_attached.begin(), each.is_attached.end(), true) != each.is_attached.end())
      return false;
    const std::size_t heard = count_heard(*each.team);
    // One with members in other processes stays to hear of their abort.
    return each.is_forgotten || (heard == 0 && !each.team->spans()) ||
           heard == each.team->local_ranks().size();
  });
}

void Teams::look_at_teams() {
  std::unique_lock lock(mutex_);
  std::vector<std::weak_ptr<Team>> teams = teams_;
  lock.unlock();
  engine_.rendezvous().call([teams = std::move(teams)] {
    for (const std::weak_ptr<Team>& each : teams) {
      if (const auto team = each.lock()) team->watch_for_deadlock();
    }
  });
}

void Teams::close(const Status& cause, Promise<void> emptied) {
  gate_.close(std::move(emptied));
  std::unique_lock lock(mutex_);
  const std::vector<std::weak_ptr<Team>> teams = std::exchange(teams_, {});
  attachments_.clear();
  lock.unlock();
  for (const std::weak_ptr<Team>& each : teams) {
    if (const auto team = each.lock()) team->shut_down(cause);
  }
}

}  // namespace rondo
