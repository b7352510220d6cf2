// The state of one run of a plan. Its parts are implemented by job: run.cpp starts, fails and ends
// it, executor.cpp walks its jobs, meetings.cpp takes it to the rendezvous, turns.cpp takes its
// turns at variables, pauses.cpp waits for futures, gpu_jobs.cpp does what only GPUs need, and
// consensus.cpp agrees on its end with other processes.
//
// Every job fires exactly once, whether the run succeeds or not; after a failure it only skips its
// kernel. So collectives and variables always hear from it, every buffer is freed in the usual way,
// and the counters are back at zero for the next run that uses this object.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/assembly.hpp"
#include "collective/rendezvous.hpp"
#include "core/recycler.hpp"
#include "gpu/work/error_word.hpp"
#include "graph/rehearsal.hpp"
#include "rondo/runtime.hpp"
#include "runtime/ballot.hpp"
#include "runtime/eager/throttle.hpp"
#include "runtime/ensemble.hpp"
#include "runtime/equality.hpp"
#include "runtime/plan.hpp"

namespace rondo {

class Run;

/// A plan, with the state of a few of its ended runs.
struct Executable {
  explicit Executable(Plan planned);
  ~Executable();

  const Plan plan;
  Recycler<Run> spare_runs{8};
  EqualityProofs proofs;
  /// Whether its writes change no value, and so do not count toward a variable's version.
  bool keeps_versions = false;
  /// The device on which the last run ended. That thread is likely to start the next.
  std::atomic<const DeviceActor*> last_device = nullptr;
};

/// A tensor that another run gives.
struct LateFeed {
  Future<Outputs> source;
  std::size_t output = 0;
  std::size_t component = 0;
  Lineage lineage{};
};

/// What one use of a Run is given.
struct RunRequest {
  std::uint64_t id = 0;
  std::shared_ptr<Executable> executable;
  /// Keeps it for a run that outlives its call.
  std::shared_ptr<const GraphData> graph;
  /// One of these two is empty.
  std::vector<Tensor> feeds;
  std::vector<LateFeed> late_feeds;
  /// If set, it is called in place of the graph's tasks.
  std::function<void()> task;
  std::uint64_t step = 0;
  bool is_ordered = true;
  /// Nobody need look at an eager call's result, so a variable must tell of an update that it
  /// missed.
  bool is_eager = false;
  /// For an eager call: the hash of its source lines, its outputs' lineages, which are written as
  /// it starts, and what it holds while it is pending.
  std::uint64_t site = 0;
  std::span<Lineage> results;
  Throttle::Load load;
  bool keeps_on_gpu = false;
  std::optional<Instant> deadline;
  EnsembleLane lane;
  /// If it spans this process and others.
  std::optional<Ballot> ballot;
  /// Whether each process makes it for itself alone, with no ballot.
  bool is_apart = false;
  /// A run that ends inside its call needs none.
  std::optional<Promise<Outputs>> promise;
};

class Run final : private Task, Voter {
 public:
  Run(Engine& engine, const Plan& plan);

  /// Before `open`: says whether the run takes its turn at every variable, and then at which
  /// others.
  void plan_turns(bool is_ordered) noexcept;
  void take_turn_at(Index variable_use) noexcept { variables_[variable_use].takes_turn = true; }
  /// Before `open`: later runs count on these writes, so the variable is spoilt if one is missed.
  void rely_on_writes_to(Index variable_use) noexcept {
    variables_[variable_use].is_relied_on = true;
  }

  /// Makes it ready for `start`. From here the run owns itself, and ends when its last hold goes;
  /// the caller has one.
  void open(RunRequest request) noexcept;
  /// Uses of keys are numbered, and ordered runs take their turns, in the order of these calls,
  /// which must not overlap.
  void start() noexcept;
  /// Keeps it from ending until the tasks that are waiting now have had their turn.
  void give_way() noexcept;

  /// In place of all those, for a brief plan whose feeds are ready: runs it on this thread.
  [[nodiscard]] Status run_here(const RunRequest& request, Outputs& outputs) noexcept;

  /// Keeps the run from ending. False if it is ending already.
  [[nodiscard]] bool try_hold() noexcept;
  void let_go() noexcept;

  /// Records the cause, if it is the first, makes the remaining jobs skip, and ends their waits.
  /// Needs a hold, as do those below.
  void fail(const Status& cause) noexcept;

  [[nodiscard]] const RunRequest& request() const noexcept { return *request_; }
  /// As `run 7 of graph "train"`. In an ensemble the number counts that graph's runs, from 1.
  [[nodiscard]] std::string name() const;

  // These are for code that is running in the rendezvous.

  /// False if it has failed, or its uses of keys have no numbers yet.
  [[nodiscard]] bool may_wait() const noexcept;
  /// For a run that `may_wait`.
  [[nodiscard]] RehearsedRun rehearsed() const;
  [[nodiscard]] const Plan& plan() const noexcept { return plan_; }
  /// A line for each of the first few instances and variables that it is waiting for.
  [[nodiscard]] std::vector<std::string> describe_waits() const;
  /// A line for each task or user's kernel that was also under way at the last such look, which was
  /// `period` ago.
  [[nodiscard]] std::vector<std::string> look_at_host_code(Duration period);

 private:
  class KernelCall;
  class ReadyJobs;
  struct Pause;

  struct JobState : Task {
    Run* owner = nullptr;
    std::atomic<Index> ended_dependencies = 0;
    /// For a state op: whether its kernel ran to the end.
    bool took_effect = false;
    /// While a job that is not prompt is under way, one more than the watchdog's looks at it.
    std::atomic<std::uint16_t> looks = 0;
    /// What its kernel has left to finish later.
    std::unique_ptr<Future<void>> work;
  };
  struct SlotState {
    std::atomic<Index> ended_readers = 0;
    Tensor tensor;
  };
  struct Message : Task {
    Run* owner = nullptr;
  };
  struct CopyClaim : Claim {
    Run* owner = nullptr;
  };
  struct VariableState {
    /// Counts the copies on which its last op has fired, and the judgement of the run's writes.
    std::atomic<std::size_t> ended_uses = 0;
    bool takes_turn = false;
    bool is_relied_on = false;
    bool changed = false;
    bool uneven = false;
    Status damage;
  };
  struct Updates {
    std::ptrdiff_t made = 0;
    std::ptrdiff_t members = 0;
  };
  struct CollectiveMember : Member {
    Run* owner = nullptr;
    Index job = 0;
  };

  // run.cpp
  [[nodiscard]] bool failed() const noexcept;
  void start_partition(const Partition& partition) noexcept;
  void end_waits() noexcept;
  void add_hold() noexcept;
  /// Gives whether that was the last hold.
  [[nodiscard]] bool drop_hold() noexcept;
  void end() noexcept;
  [[nodiscard]] Outputs copy_outputs() const;
  void release_outputs() noexcept;
  /// Keeps them from sharing the host's memory with the runtime's state.
  [[nodiscard]] Status hand_over(Outputs& outputs) const noexcept;

  // executor.cpp
  /// Counts one of the job's dependencies as ended, and gives whether that was the last.
  [[nodiscard]] bool satisfy(Index job) noexcept;
  /// Hands a list of ready jobs, all of one device, to the pool.
  void spawn_jobs(Task& list) noexcept;
  void drive(ReadyJobs& ready) noexcept;
  /// Goes on from a job that has ended elsewhere. After it the run may be gone.
  void resume_after(const Job& job) noexcept;
  /// Runs a strand from its first job up to its last, which it gives.
  [[nodiscard]] Index run_to_last(Index index) noexcept;
  void perform(Index index, const Job& job) noexcept;
  /// Gives whether it succeeded.
  bool attempt(Index index, const Job& job) noexcept;
  bool attempt_and_record(Index index, const Job& job) noexcept;

  void release_values(const Job& job) noexcept;
  /// After it the run may be gone, unless `ready` holds a job.
  void conclude(const Job& job, ReadyJobs& ready) noexcept;
  [[nodiscard]] bool is_last_reader(Index slot) const noexcept;
  [[nodiscard]] Index index_of(const Task& job) const noexcept;

  // meetings.cpp
  [[nodiscard]] bool has_keys() const noexcept { return !plan_.graph->waits.uses.empty(); }
  [[nodiscard]] bool needs_enrolment() const noexcept { return has_keys() || request_->ballot; }
  void seat_members();
  /// These two run in the rendezvous.
  void enrol() noexcept;
  void abandon() noexcept;
  void join_collective(const Job& job) noexcept;
  void keep_parcel_from_host(CollectiveMember& member) noexcept;
  static void collective_ended(Member& member) noexcept;
  void take_results(CollectiveMember& member) noexcept;
  void check_planned_type(const CollectiveMember& member) const;
  void take_parcel(CollectiveMember& member);

  // pauses.cpp
  /// If these pause the job, the run may be gone after them.
  [[nodiscard]] bool pause_for_feed(Index index, const Job& job) noexcept;
  void pause_for_work(Index index) noexcept;
  void take_feed(Index index, const Job& job);
  void end_work(Index index) noexcept;
  void end_pauses() noexcept;

  // gpu_jobs.cpp
  /// Gives the job that tensor as its result, on `to` or else in the host's memory. A copy that is
  /// still under way becomes the job's work.
  void move_to(Gpu* to, Index index, const Tensor& tensor);
  void place_feed(Index index, const Tensor& feed);
  /// Reads the word, which is in pinned memory, once the job's work has run.
  void check_later(const Job& job, Tensor word,
                   std::function<void(const work::ErrorWord&)> complain) noexcept;
  void end_check() noexcept;
  /// Gives the job work that fails once its stream has run. A check that was queued before it, or
  /// a fault of the card, is the earlier cause.
  void fail_in_turn(Index index, Status failure) noexcept;
  /// If it pauses the job, the run may be gone after it.
  [[nodiscard]] bool pause_for_checks(Index index) noexcept;

  // consensus.cpp
  /// These six run in the rendezvous.
  void join_ballot() noexcept;
  void plead() noexcept;
  void on_trouble(Topic& topic) noexcept override;
  void on_decided(Topic& topic) noexcept override;
  [[nodiscard]] std::optional<HostCall> host_call() const override;
  /// The first difference among the stamps of the votes, or ok.
  [[nodiscard]] Status compare_stamps() const;
  /// After the last, this process votes.
  void count_last_job() noexcept;
  void write_outputs(WireWriter& writer) const;
  void read_outputs(Outputs& outputs) const;
  void write_updates(WireWriter& writer) const;
  void weigh_writes_everywhere() noexcept;

  // turns.cpp
  /// In the device's actor: gives whether the run may use that copy at once.
  [[nodiscard]] bool claim_turn(Index copy_use) noexcept;
  /// In the device's actor: lets the first op on that copy go, if it is held back.
  void stop_waiting(Index copy_use) noexcept;
  void call_with_variable(const Job& job);
  void end_state_op(Index index, const Job& job) noexcept;
  /// After the last write, and the verdict if there is a ballot, it judges the writes.
  void count_write() noexcept;
  /// After the last, the run passes on its turn at the variable.
  void count_use(Index variable_use) noexcept;
  /// For a run that has failed. `count` is called for each node that writes, variable by variable.
  void weigh_writes(const Status& cause, FunctionRef<Updates(const Stretch&)> count) noexcept;
  void spoil_copies(Index variable_use) noexcept;
  static void pass_turn(Task& message) noexcept;
  /// What a failed run did to variables, to be added to its message.
  [[nodiscard]] std::string describe_changes() const;

  Engine& engine_;
  Scheduler& scheduler_;
  Recorder* recorder_;
  const Plan& plan_;
  /// The caller's, or else the one that is kept.
  const RunRequest* request_ = nullptr;
  std::optional<RunRequest> kept_request_;

  std::vector<JobState> jobs_;
  std::vector<SlotState> slots_;
  /// By partition.
  std::vector<Message> starts_;
  std::vector<Message> stops_;
  std::vector<CopyClaim> claims_;
  std::vector<VariableState> variables_;
  std::atomic<Index> ended_writes_ = 0;
  /// Whether it failed with some of its writes made and others not.
  bool is_torn_ = false;
  std::vector<CollectiveMember> members_;
  Message enrolment_{{}, this};
  Message abandonment_{{}, this};
  Message recall_{{}, this};
  /// While the run is open, only the rendezvous touches it.
  bool is_enrolled_ = false;

  // With a ballot. Until that is decided, only the rendezvous touches the topic and the votes.
  std::atomic<std::size_t> unended_last_jobs_ = 0;
  Message voting_{{}, this};
  Vote own_vote_;
  Topic* topic_ = nullptr;
  std::vector<Vote> votes_;
  Status verdict_;
  /// Whether the processes turned out not to have made the same call.
  bool is_mismatched_ = false;

  /// Guards the two below.
  SpinLock checks_lock_;
  /// Kernels on GPUs that may yet report bad data, and the jobs that wait for those.
  std::size_t pending_checks_ = 0;
  Task* awaiting_checks_ = nullptr;

  std::atomic<bool> failed_ = false;
  /// Guards the three below, until the run has failed.
  SpinLock cause_lock_;
  std::vector<std::shared_ptr<Pause>> paused_feeds_;
  std::vector<Future<void>> unfinished_work_;
  /// Written once, before `failed_` is set.
  Status cause_;
  /// One for each job without a successor that has not ended, and for each message in flight that
  /// no job waits for. It has a cache line to itself, away from the flag that every job reads.
  alignas(Buffer::alignment) std::atomic<std::size_t> holds_ = 0;
};

}  // namespace rondo
