// A team with members in other processes. Replicas vote when all those here have returned, and
// attached threads only to abort. Either kind asks the others to abort when it is stopped.

#include <utility>

#include "cluster/gathering.hpp"
#include "core/fail.hpp"
#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {
namespace {

constexpr std::chrono::seconds time_for_verdict_on_failure{2};

}  // namespace

/// A delegate owns itself until its topic is decided. Only the rendezvous touches it.
class Team::Delegate final : public Voter {
 public:
  Delegate(const std::shared_ptr<Team>& team, Assembly& assembly)
      : team_(team), team_id_(team->id_), assembly_(assembly) {}

  Topic* topic = nullptr;

  void on_trouble(Topic& troubled) noexcept override {
    if (const std::shared_ptr<Team> team = team_.lock(); team && !team->is_leaving_)
      team->on_stop(Status(troubled.trouble));
    else
      assembly_.vote(troubled, Status(troubled.trouble));
  }

  void on_decided(Topic& decided) noexcept override {
    const std::unique_ptr<Delegate> self(this);
    // Calls that only other processes made would otherwise be remembered for ever.
    if (!decided.is_for_trouble) assembly_.retire(team_id_);
    const std::shared_ptr<Team> team = team_.lock();
    if (!team) return;
    team->delegate_ = nullptr;
    team->verdict_ = verdict_of(decided.votes);
    team->end_if_over();
  }

  void on_notice(std::size_t from, std::string_view notice) noexcept override {
    if (const std::shared_ptr<Team> team = team_.lock()) team->on_notice(from, notice);
  }

  [[nodiscard]] std::optional<HostCall> host_call() const override {
    const std::shared_ptr<Team> team = team_.lock();
    if (!team || !team->is_closed_) return std::nullopt;
    return HostCall{
        team->host_thread_,
        fmt::format(
            "replicate on group \"{}\" (call {:04x}{})", team->group_.name(), team_id_ >> 48,
            team->local_throws_ == 0 ? "" : ", after an error of its own and no Runtime::agree")};
  }

 private:
  std::weak_ptr<Team> team_;
  std::uint64_t team_id_;
  Assembly& assembly_;
};

void Team::join_vote() {
  if (!is_closed_) observe_waits();
  make_settled_futures();
  if (!vote_context_) return;
  engine_->rendezvous().call([this, self = shared_from_this()] {
    Assembly& assembly = *engine_->rendezvous().assembly();
    // An abort ends the topic of attached threads, and those that attach next have another.
    if (!is_closed_)
      vote_context_->topic.number = engine_->teams().aborts_of(vote_context_->topic.scope);
    delegate_ = std::make_unique<Delegate>(self, assembly).release();
    delegate_->topic =
        &assembly.join(vote_context_->topic, vote_context_->processes, *delegate_, !is_closed_);
    watch_for_deadlock();
    assembly.review(*delegate_->topic);
  });
}

void Team::refuse_vote(const Status& cause) {
  if (!vote_context_) return;
  std::ignore = gather(*engine_->rendezvous().assembly(), vote_context_->topic,
                       vote_context_->processes, {.status = cause});
}

// A replica in another process may be too busy to notice a failure for hours. It has none of this
// process's memory, and the host here may want to end the job.
void Team::bound_wait_for_verdict() {
  if (!done_ || outcome_.ok() || std::exchange(is_wait_bounded_, true)) return;
  call_after(time_for_verdict_on_failure, [](Team& self) {
    if (!self.verdict_) self.verdict_ = self.outcome_;
    self.end_if_over();
  });
}

void Team::tell_of_stop(const Status& cause) {
  if (delegate_ == nullptr || is_leaving_) return;
  Assembly& assembly = *engine_->rendezvous().assembly();
  if (is_closed_) return assembly.request_abort(*delegate_->topic, cause);
  ++engine_->teams().aborts_of(vote_context_->topic.scope);
  assembly.vote(*delegate_->topic, cause);
}

void Team::vote() {
  if (delegate_ != nullptr) engine_->rendezvous().assembly()->vote(*delegate_->topic, outcome_);
}

void Team::send_notice(std::string_view notice) {
  if (delegate_ != nullptr) engine_->rendezvous().assembly()->notify(*delegate_->topic, notice);
}

void Team::fail_waiting_calls(const Status& cause) {
  for (RankState& rank_state : rank_states_) {
    while (!rank_state.waiting.empty())
      engine_->rendezvous().fail(rank_state.waiting.front().key, cause);
  }
}

}  // namespace rondo
