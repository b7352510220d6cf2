// One scenario of `check_membership`.
//
// Processes take *turns* in a seeded order, and others may act, or a fault may strike, between any
// two calls of the store. The clock moves only when nobody has anything left to do, so a process
// that no fault has touched is never late.
#pragma once

#include <fmt/core.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "cluster/membership/member_change.hpp"
#include "healing/membership_trial.hpp"
#include "healing/modelled_training.hpp"
#include "violation.hpp"

namespace rondo::stress {

class ModelledJob {
 public:
  ModelledJob(std::uint64_t seed, Coverage& coverage, MembershipPlant plant, bool keeps_story);
  ModelledJob(const ModelledJob&) = delete;
  ModelledJob& operator=(const ModelledJob&) = delete;

  [[nodiscard]] std::optional<Violation> play();
  [[nodiscard]] const std::string& story() const noexcept { return story_; }

 private:
  class HookedStore;

  /// From `meeting` to `concluding`, a process has voted and waits for the other members' votes.
  enum class Stage : std::uint8_t {
    loading,
    applying,
    meeting,
    offering,
    confirming,
    stepping,
    pausing,
    concluding,
    changing,
  };

  /// What one member has sent in one view.
  struct Outbox {
    int votes = 0;
    /// Of the last two votes, since no member is further ahead of another.
    std::array<std::uint64_t, 2> shares{};
    std::array<bool, 2> asks_to_regroup{};
    /// The members that this member's last vote never reaches, since it has died.
    Mask missed = 0;
    bool has_given_up = false;
    bool has_closed = false;
  };

  /// What happens in one view. The vectors are by place.
  struct Attempt {
    JobView view;
    Spread spread;
    std::vector<Outbox> outboxes;
    std::vector<ModelledMemory> offers;
    std::optional<ModelledRestart> restart{};
    /// The checkpoint's, when the restart was planned.
    std::optional<std::int64_t> saved_step{};
  };

  struct Process {
    JobMember member;
    /// Whether it has another program than the job.
    bool is_wrong = false;
    Stage stage = Stage::loading;
    /// When it began to wait, or while it is loading, when that may end.
    Instant since{};
    Instant wakes_at{};
    Attempt* attempt = nullptr;
    std::size_t place = 0;
    Mask devices = 0;
    /// The members whose notice of a loss has come.
    Mask answered = 0;
    bool has_link = false;
    bool has_started_here = false;
    bool has_started = false;
    bool is_regrouping = false;
    ModelledPart part{};
    ModelledMemory memory{};
    std::optional<JobMember::Change> change{};

    [[nodiscard]] Mask mask() const noexcept { return mask_of(member.id()); }
    [[nodiscard]] Outbox& outbox() const noexcept { return attempt->outboxes[place]; }
  };

  static constexpr std::size_t launcher_turn = 31;

  // modelled_job.cpp: turns, faults and the launcher.
  void take_turns(FunctionRef<bool()> is_over);
  [[nodiscard]] bool give_a_turn();
  void before_store_call();
  void count_moment();
  void strike();
  void kill(Process& victim);
  void freeze(Process& victim);
  void partition(Process& victim);
  void start_newcomer();
  void supervise();
  void replace();
  void stir() noexcept { stirred_ = ~Mask{0}; }
  [[nodiscard]] bool is_running(const Process& process) const noexcept {
    return (ended_ & process.mask()) == 0 && process.wakes_at <= now_;
  }
  [[nodiscard]] bool reaches(ProcessId from, const Process& to) const noexcept {
    return (cut_.at(from) & to.mask()) == 0;
  }

  // modelled_process.cpp: what `HealingJob` and a runtime do.
  void advance(Process& process);
  void enter_view(Process& process);
  void vote(Process& process, Stage stage, std::uint64_t share = 0, bool asks_to_regroup = false);
  void await_votes(Process& process);
  [[nodiscard]] bool hears_of_loss(const Process& process) const;
  void take_offers(Process& process);
  void begin_training(Process& process);
  void begin_step(Process& process);
  void end_step(Process& process);
  void end_pause(Process& process);
  void end_attempt(Process& process, const Status& outcome);
  [[nodiscard]] std::vector<PeerNews> news_for(Process& process) const;
  void withdraw(Process& process, const Status& cause);
  void exit(Process& process, const Status& outcome);

  // modelled_checks.cpp.
  void follow_views();
  void check_quorum(const JobView& next);
  void check_nobody_is_wronged(const JobView& next);
  [[nodiscard]] Mask owed_a_future() const;
  void check_restart(const Attempt& attempt);
  void check_exit(const Process& process, const Status& outcome);
  void check_end();
  void flag(std::string_view kind, const std::string& detail);

  template <class... Arguments>
  void tell(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    if (!keeps_story_) return;
    story_ += fmt::format("\n  {:.2f} s: {}", to_seconds(now_.time_since_epoch()),
                          fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  Random random_;
  Coverage& coverage_;
  MembershipPlant plant_;
  bool keeps_story_;
  std::string story_;
  std::optional<Violation> violation_;

  // The scenario.
  std::size_t founders_;
  ModelledTraining training_;
  std::vector<std::size_t> first_shares_;
  MembershipRules rules_;
  Duration tick_;
  bool is_one_host_;
  std::int64_t steps_a_snapshot_;
  bool has_checkpoint_;
  std::size_t replacements_left_;
  std::size_t faults_left_;
  std::size_t moments_to_fault_;
  /// The process, or the launcher, that seldom gets a turn while others want one.
  std::size_t laggard_;

  JobRecord record_;
  /// By id, and by the view's number.
  std::deque<Process> processes_;
  std::deque<Attempt> attempts_;
  Instant now_{};
  /// Whose call of the store is under way. Null for the launcher's and the checks'.
  Process* caller_ = nullptr;
  bool is_preempting_ = false;
  /// The processes that may have something to do, and those that are in the middle of a turn.
  Mask stirred_ = ~Mask{0};
  Mask busy_ = 0;
  std::optional<std::int64_t> saved_step_;

  // What the faults have done.
  Mask ended_ = 0;
  Mask killed_ = 0;
  Mask withdrawn_ = 0;
  Mask frozen_for_ever_ = 0;
  /// All that any fault has touched. Each broken way starts or ends at one of them.
  Mask troubled_ = 0;
  /// By id: those that its messages do not reach.
  std::array<Mask, launcher_turn> cut_{};
  Mask without_store_ = 0;
  Instant heals_at_ = Instant::max();
  Instant last_fault_at_{};
  std::size_t faults_ = 0;
  bool has_only_kills_ = true;
  bool has_had_partition_ = false;

  // The launcher's own.
  Mask reaped_ = 0;
  Mask left_out_ = 0;
  Instant ends_all_at_ = Instant::max();

  // What the checks know.
  /// The latest in the store that has members.
  JobView latest_;
  std::optional<JobEnding> ending_;
  /// `owed_a_future` as the latest view was decided.
  Mask owed_before_ = 0;
  /// The step of the latest snapshot that all have voted for, unless the job has gone back since.
  std::int64_t kept_step_ = 0;
  bool has_right_result_ = false;
};

}  // namespace rondo::stress
