// One run of a plan. It keeps count of what is still under way, and holds the result or the first
// failure. The devices do the work, and each of the members below looks after one kind of wait.
//
// Every job fires exactly once, whether the run succeeds or not; after a failure it only skips its
// kernel. So collectives and variables always hear from it, every buffer is freed in the usual way,
// and the counters are back at zero for the next run that uses this object.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device/exchanges.hpp"
#include "runtime/device/gpu_checks.hpp"
#include "runtime/device/pauses.hpp"
#include "runtime/device/turns.hpp"
#include "runtime/run/request.hpp"
#include "runtime/run/run_vote.hpp"

namespace rondo {

class Run final : private Task {
 public:
  Run(Engine& its_engine, const Plan& its_plan);

  /// Before each use.
  void make_room_for(const Binding& binding);
  /// Makes it ready for `start`. From here the run owns itself, and ends when its last hold goes;
  /// the caller has one.
  void open(RunRequest request) noexcept;
  /// Uses of keys are numbered, and ordered runs take their turns, in the order of these calls,
  /// which must not overlap.
  void start() noexcept;
  /// Keeps it from ending until the tasks that are waiting now have had their turn.
  void give_way() noexcept;

  /// In place of `open`, `start` and `give_way`, for a brief run whose feeds are ready: runs it on
  /// this thread.
  [[nodiscard]] Status run_here(const RunRequest& request, Outputs& outputs) noexcept;

  /// Keeps the run from ending. False if it is ending already.
  [[nodiscard]] bool try_hold() noexcept;
  /// The caller has one already, as those of all the calls below do. So it can be relaxed.
  void add_hold() noexcept { holds_.fetch_add(1, std::memory_order_relaxed); }
  void let_go() noexcept;
  /// Counts a segment that has no successor as ended. After it the run may be gone.
  void count_last_segment(const DeviceActor& device) noexcept;

  /// Records the cause, if it is the first, makes the remaining jobs skip, and ends their waits.
  void fail(const Status& cause) noexcept;
  void fail(const Job& job, const Status& cause) noexcept;
  /// Pairs with the release in `fail`, which publishes the cause.
  [[nodiscard]] bool failed() const noexcept { return failed_.load(std::memory_order_acquire); }
  [[nodiscard]] const std::atomic<bool>& failed_flag() const noexcept { return failed_; }
  /// Ok unless it has failed.
  [[nodiscard]] Status cause() const noexcept { return failed() ? cause_ : Status(); }

  [[nodiscard]] const RunRequest& request() const noexcept { return *request_; }
  [[nodiscard]] const Binding& binding() const noexcept { return *request_->binding; }
  [[nodiscard]] SegmentState& segment_of(Index job) noexcept {
    return segments[binding().jobs[job].segment];
  }
  /// As `run 7 of graph "train"`. In an ensemble the number counts that graph's runs, from 1.
  [[nodiscard]] std::string name() const;

  Engine& engine;
  Scheduler& scheduler;
  const Plan& plan;
  RunValues values;
  /// By segment, with room to spare. The times are those of tasks, if this use `is_timed`.
  std::vector<SegmentState> segments;
  std::vector<float> times;
  bool is_timed = false;
  Turns turns;
  Exchanges exchanges;
  Pauses pauses;
  GpuChecks gpu_checks;
  RunVote vote;

 private:
  /// Gives whether that was the last hold.
  [[nodiscard]] bool drop_hold() noexcept;
  void end() noexcept;
  /// Gives the outputs if all is well, and otherwise only lets go of them.
  [[nodiscard]] Status collect(const Status& outcome, Outputs& outputs) noexcept;

  /// The caller's, or else the one that is kept.
  const RunRequest* request_ = nullptr;
  std::optional<RunRequest> kept_request_;
  /// By partition.
  std::vector<PartitionStart> starts_;

  std::atomic<bool> failed_ = false;
  SpinLock cause_lock_;
  /// Written once, before `failed_` is set.
  Status cause_;
  /// One for all the segments, and one for each message in flight that no job waits for. This and
  /// `unended_last_segments_` have a cache line to themselves, away from the flag that every job
  /// reads.
  alignas(Buffer::alignment) std::atomic<std::size_t> holds_ = 0;
  std::atomic<Index> unended_last_segments_ = 0;
};

}  // namespace rondo
