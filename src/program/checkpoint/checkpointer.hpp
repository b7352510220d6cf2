// What keeps one run of a program safe: where it starts from, its snapshots and its saves.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "program/checkpoint/lock.hpp"
#include "program/checkpoint/pauses.hpp"
#include "program/checkpoint/snapshot.hpp"
#include "program/healing/handover.hpp"
#include "program/schedule/metrics_file.hpp"
#include "runtime/job_services.hpp"

namespace rondo {

/// For a program that has a checkpoint, or may heal. Calls that do not say otherwise are for when
/// no strand is running, and every process makes them. What it is given must outlive it.
class Checkpointer {
 public:
  /// Checks and locks the path. `scope` sets the topics of this run of the program apart. `memory`
  /// is null unless it may heal, and `metrics` unless it has those.
  Checkpointer(const ProgramDefinition& program, std::span<GraphRunner> graphs, Runtime& runtime,
               const ProgramRunOptions& options, std::uint64_t scope, RunMemory* memory,
               MetricsFile* metrics);

  /// What must be the same in every process.
  [[nodiscard]] std::string summary() const;
  [[nodiscard]] ProgramState& state() noexcept { return state_; }
  [[nodiscard]] ProgramPauses& pauses() noexcept { return pauses_; }

  /// Puts the graphs and the metrics where the processes' memories or the file have them. It fails
  /// alike in all, and leaves the variables alone.
  [[nodiscard]] Future<void> find_start();
  /// Puts back the variables and the values in flight. None if the program starts afresh.
  [[nodiscard]] std::optional<Future<void>> restore();

  /// Takes a snapshot, saves or makes way for a newcomer. Once the future has succeeded the program
  /// may go on, while the save is written. `on_failure` hears if that fails.
  [[nodiscard]] Future<void> carry_out(Decision decision,
                                       std::function<void(const Status&)> on_failure);
  /// For a program that a loss has stopped, with no variable changed since its last whole run.
  [[nodiscard]] Future<void> salvage();
  /// Settles as the latest save does. Safe from any thread.
  [[nodiscard]] Future<void> latest_save();

  // The calls below are safe from any thread, at any time.

  /// Ends the wait for the other processes, now and later.
  void give_up() noexcept { exchange_.give_up(); }
  /// For a program that has been cut short. If any process wants it, the snapshot is saved, unless
  /// there is none. The result says whether any did. Later calls give the same future.
  [[nodiscard]] Future<bool> save_snapshot(bool is_wanted);
  /// Why the program has ended, after a stop.
  [[nodiscard]] Status stopped() const;

  /// Leaves what it has of the state to the memory, and after a failure the lock too.
  void close(const Status& outcome);

 private:
  [[nodiscard]] std::string find_own_start(HandedState& handover);
  [[nodiscard]] std::string start_from_file(bool is_own);
  [[nodiscard]] Future<Checkpoint> capture();
  [[nodiscard]] Future<bool> agree_on_snapshot(Checkpoint& own);
  [[nodiscard]] Future<bool> save_snapshot_once(bool is_wanted);
  [[nodiscard]] Future<void> begin_save(Checkpoint own, const Status& prepared);

  const ProgramDefinition& program_;
  const std::optional<CheckpointOptions>& options_;
  Runtime& runtime_;
  JobServices services_;
  std::stop_token stop_;
  std::uint64_t scope_;
  RunMemory* memory_;
  MetricsFile* metrics_;
  std::shared_ptr<const void> lock_;
  VoteExchange exchange_;
  ProgramState state_;
  ProgramPauses pauses_;
  Snapshot snapshot_;
  std::optional<Checkpoint> to_restore_;
  /// The state as the variables have it now, for as long as no run may change that.
  std::optional<Checkpoint> live_;
  /// As `step 12 of graph "train", which ...`, for a job that has lost a process.
  std::string restart_;
  std::once_flag snapshot_once_;
  std::optional<Future<bool>> saved_snapshot_;

  /// The file's `MetricsFile::mark`, which a run without metrics passes on.
  std::optional<std::string> resumed_mark_;
  std::uint64_t saves_ = 0;
  std::atomic<bool> is_snapshot_saved_ = false;

  /// Guards the rest.
  std::mutex mutex_;
  std::optional<Future<void>> latest_save_;
};

}  // namespace rondo
