// The state of one run of a plan. Its parts are implemented by job: run.cpp starts, fails and ends
// it, executor.cpp walks its jobs, and turns.cpp takes its turns at variables.
//
// Every job fires exactly once, whether the run succeeds or not; after a failure it only skips its
// kernel. So collectives and variables always hear from it, every buffer is freed in the usual way,
// and the counters are back at zero for the next run that uses this object.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collective/rendezvous.hpp"
#include "core/recycler.hpp"
#include "rondo/runtime.hpp"
#include "runtime/plan.hpp"

namespace rondo {

class Run;

/// A plan, with the state of a few of its ended runs.
struct Executable {
  explicit Executable(Plan planned);
  ~Executable();

  const Plan plan;
  Recycler<Run> spare_runs{8};
  /// The device on which the last run ended. That thread is likely to start the next.
  std::atomic<const DeviceActor*> last_device = nullptr;
};

/// What one use of a Run is given.
struct RunRequest {
  std::uint64_t id = 0;
  std::shared_ptr<Executable> executable;
  std::shared_ptr<const GraphData> graph;
  std::vector<Tensor> feeds;
  std::uint64_t step = 0;
  bool ordered = true;
  Promise<Outputs> promise;
};

class Run : private Task {
 public:
  Run(Engine& engine, const Plan& plan);

  /// Makes it ready for `start`. From here the run owns itself, and ends when its last hold goes;
  /// the caller has one.
  void open(RunRequest request) noexcept;
  /// Ordered runs take their turns in the order of these calls, which must not overlap.
  void start() noexcept;

  /// Keeps the run from ending. False if it is ending already.
  [[nodiscard]] bool try_hold() noexcept;
  void let_go() noexcept;

  /// Records the cause, if it is the first, and makes the remaining jobs skip. Needs a hold.
  void fail(const Status& cause) noexcept;

 private:
  class KernelCall;
  class ReadyJobs;

  struct JobState : Task {
    Run* owner = nullptr;
    std::atomic<Index> ended_dependencies = 0;
    /// For a state op: whether its kernel ran to the end.
    bool took_effect = false;
  };
  struct SlotState {
    std::atomic<Index> ended_readers = 0;
    Tensor tensor;
  };
  struct PartitionStart : Task {
    Run* owner = nullptr;
  };
  struct CopyClaim : Claim {
    Run* owner = nullptr;
  };
  struct VariableState {
    std::atomic<Index> ended_copies = 0;
    bool changed = false;
    bool uneven = false;
  };
  struct CollectiveMember : Member {
    Run* owner = nullptr;
    Index job = 0;
  };

  // run.cpp
  [[nodiscard]] bool failed() const noexcept;
  void start_partition(const Partition& partition) noexcept;
  /// Gives whether that was the last hold.
  [[nodiscard]] bool drop_hold() noexcept;
  void end() noexcept;
  [[nodiscard]] Outputs take_outputs();

  // executor.cpp
  /// Counts one of the job's dependencies as ended, and gives whether that was the last.
  [[nodiscard]] bool satisfy(Index job) noexcept;
  /// Hands a list of ready jobs, all of one device, to the pool.
  void spawn_jobs(Task& list) noexcept;
  void drive(ReadyJobs& ready) noexcept;
  void perform(Index index, const Job& job) noexcept;
  void join_collective(const Job& job) noexcept;
  static void collective_ended(Member& member) noexcept;
  void release_values(const Job& job) noexcept;
  /// After it the run may be gone, unless `ready` holds a job.
  void conclude(const Job& job, ReadyJobs& ready) noexcept;
  [[nodiscard]] bool is_last_reader(Index slot) const noexcept;
  [[nodiscard]] Index index_of(const Task& job) const noexcept;

  // turns.cpp
  /// In the device's actor: gives whether the run may use that copy at once.
  [[nodiscard]] bool claim_turn(Index copy_use) noexcept;
  void call_with_variable(const Job& job);
  void end_copy_use(const CopyUse& use) noexcept;
  void judge_writes(Index variable_use) noexcept;
  static void pass_turn(Task& message) noexcept;
  /// What a failed run did to variables, to be added to its message.
  [[nodiscard]] std::string describe_changes() const;

  Engine& engine_;
  Scheduler& scheduler_;
  const Plan& plan_;
  std::optional<RunRequest> request_;
  std::uint64_t scope_ = 0;

  std::vector<JobState> jobs_;
  std::vector<SlotState> slots_;
  std::vector<PartitionStart> starts_;
  std::vector<CopyClaim> claims_;
  std::vector<VariableState> variables_;
  std::vector<CollectiveMember> members_;

  std::atomic<bool> failed_ = false;
  SpinLock cause_lock_;
  /// Written once, before `failed_` is set.
  Status cause_;
  /// One for each job without a successor that has not ended, and for each message in flight that
  /// no job waits for. It has a cache line to itself, away from the flag that every job reads.
  alignas(Buffer::alignment) std::atomic<std::size_t> holds_ = 0;
};

}  // namespace rondo
