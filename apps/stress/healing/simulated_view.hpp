// One view of a job that heals: its members' runtimes, the faults that strike them, and the change
// to the next view. One thread does for every member what `HealingJob` does for one.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/membership/member_change.hpp"
#include "coverage.hpp"
#include "healing/healing_programs.hpp"
#include "processes/world.hpp"
#include "program/healing/run_memory.hpp"
#include "program/schedule/execution.hpp"

namespace rondo::stress {

struct SimulatedProcess {
  JobMember member;
  std::shared_ptr<RunMemory> memory = std::make_shared<RunMemory>();
  /// When it started the program last: its devices, and the runs of the state that it was handed.
  std::vector<Device> devices{};
  std::int64_t handed_runs = 0;
  bool has_started = false;
};

/// What lasts from one view to the next.
struct SimulatedJob {
  const HealingProgram& program;
  Random& random;
  Coverage& coverage;
  JobRecord record;
  MembershipRules rules;
  ProgramRunOptions options{};
  std::vector<std::size_t> first_shares{};
  /// By id.
  std::deque<SimulatedProcess> processes{};
  std::size_t faults_left = 0;
  /// The time of all the views so far, each of which has a clock of its own.
  Duration time_passed{};
  std::string story{};
};

class SimulatedView {
 public:
  /// Connects the members. The job must outlive it.
  SimulatedView(SimulatedJob& job, JobView view);

  /// Returns once each member has the next view or has ended. Throws a Violation.
  void play();
  /// Whether any member has started the program, and from a state of how many runs, if that came
  /// from their memories.
  [[nodiscard]] bool has_started() const noexcept { return has_started_; }
  [[nodiscard]] std::optional<std::int64_t> handed_runs() const noexcept { return handed_runs_; }

 private:
  enum class Stage : std::uint8_t { preparing, running, concluding, changing, over };

  struct Member {
    SimulatedProcess& process;
    std::size_t place;
    Stage stage = Stage::preparing;
    std::stop_source regroup{};
    std::optional<PreparedProgram> prepared{};
    std::optional<Future<ProgramResult>> result{};
    std::optional<Future<void>> concluded{};
    std::optional<JobMember::Change> change{};
    Instant wakes_at{};
    bool is_dead = false;
  };

  enum class Fault : std::uint8_t { none, kill, cut_off, freeze, join };

  void plan_faults();
  void strike();
  void pass_time();
  void sleep(Duration time);
  void advance(Member& member);
  void start(Member& member);
  void end_attempt(Member& member, const Status& outcome);
  void change_view(Member& member);
  void note_death(Member& member);
  [[nodiscard]] Link* link_of(const Member& member) const;
  [[nodiscard]] Instant job_time() const { return clock_->now() + job_.time_passed; }
  void tell(const Member& member, std::string_view event) const;

  SimulatedJob& job_;
  JobView view_;
  std::shared_ptr<Scheduler> clock_;
  World world_;
  std::deque<Member> members_;
  /// How long the members work undisturbed between two looks at them.
  Duration slice_;
  /// The fault that waits for its time. Kills are left to the network.
  Fault fault_ = Fault::none;
  std::size_t slices_to_fault_ = 0;
  bool awaits_timeout_ = false;
  bool has_cut_off_ = false;
  bool has_started_ = false;
  std::optional<std::int64_t> handed_runs_;
};

}  // namespace rondo::stress
