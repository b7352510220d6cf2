// When a program's strands leave off, so that its state can be saved or kept.
//
// That needs every strand to be between two runs. So strands *pause*, and once the last has paused
// or ended, the program *decides*. Every process comes to the same pauses and decisions.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>

#include "program/checkpoint/program_state.hpp"
#include "program/checkpoint/vote_exchange.hpp"
#include "program/schedule/pause_point.hpp"

namespace rondo {

struct PauseRules {
  bool has_checkpoint = false;
  /// Steps between saves; 0 gives none on the way.
  std::int64_t every = 0;
  /// Whether a loss could send the job back to a snapshot.
  bool may_heal = false;
  /// A request to save and stop, and one to make way for a process that joins.
  std::stop_token stop{};
  std::stop_token regroup{};
};

enum class Decision { go_on, take_snapshot, save, stop, regroup };

/// Calls that do not say otherwise are for when no strand is running. What it is given must outlive
/// it.
class ProgramPauses {
 public:
  ProgramPauses(const ProgramDefinition& program, ProgramState& state, VoteExchange& exchange,
                Scheduler& clock, PauseRules rules);

  /// Call it after `ProgramState::open_entry`.
  void open_entry();
  /// Call it each time that strands start or go on.
  void open_strands(Ensemble& ensemble);

  /// Each strand calls `record` after each run, and `wants_pause` before each run and when it is
  /// done, perhaps at the same time as others. `wants_pause` gives true at most once after
  /// `open_strands`, and `agree_on_pause` must then follow.
  void record(std::size_t strand, const StrandPosition& position);
  [[nodiscard]] bool wants_pause(std::size_t strand);
  /// Gives the most runs of each strand that any process has started.
  [[nodiscard]] Future<RunCounts> agree_on_pause(const RunCounts& started);
  [[nodiscard]] Decision decide();
  /// Whether no run is to follow this pause.
  [[nodiscard]] bool is_last() const {
    return is_stopping_ || is_regrouping_ || state_.has_ended();
  }

  /// What a snapshot costs is counted from here, or from the start of the pause.
  void restart_clock() { pause_began_ = clock_.now(); }
  /// The snapshot or the file has all that has been done. If there is no room for snapshots, no
  /// more are asked for.
  void note_kept(bool has_room);
  /// The file has all that has been done, or a save is under way that gives it that.
  void note_saved();
  void ask_for_save() noexcept { is_save_due_ = rules_.every > 0; }

  // The calls below are safe from any thread, at any time.

  /// Makes all processes pause, and then see what any has been asked for.
  void ask_for_pause();
  /// Asks for a pause if a snapshot is due, and gives when to call it again.
  [[nodiscard]] Instant check_snapshot_age();
  /// While a save reads the snapshot, no other is taken.
  void note_writing(bool is_writing) noexcept { is_writing_ = is_writing; }
  /// Whether a stop may cancel the step in flight, and lose no more than the work since the latest
  /// snapshot.
  [[nodiscard]] bool can_abandon_step() const noexcept { return can_abandon_step_; }

 private:
  [[nodiscard]] bool is_asked() const noexcept {
    return rules_.stop.stop_requested() || rules_.regroup.stop_requested();
  }
  [[nodiscard]] bool is_last_to_hear(std::size_t strand);
  void note_next_graph(std::size_t strand);
  void plan_snapshot(Duration cost);

  const ProgramDefinition& program_;
  ProgramState& state_;
  VoteExchange& exchange_;
  Scheduler& clock_;
  PauseRules rules_;
  std::atomic<bool> can_abandon_step_ = false;
  std::atomic<bool> is_writing_ = false;
  std::optional<Instant> pause_began_;

  /// Guards the rest while strands are running, and the first three always.
  std::mutex mutex_;
  /// With other processes, a request travels from this one to `pause_everywhere_` as a run ends.
  std::stop_source pause_here_;
  Instant next_snapshot_ = Instant::max();
  Duration snapshot_interval_ = Duration::max();
  std::stop_source pause_everywhere_;

  /// By graph: whether a strand has come to it. Nothing tells how long its first run will take.
  std::vector<bool> is_known_;
  /// Whether the file has all that has been done, and whether the file or the snapshot has.
  bool is_saved_ = false;
  bool is_kept_ = false;
  bool keeps_snapshots_;
  std::int64_t unsaved_steps_ = 0;
  bool is_save_due_ = false;
  bool is_snapshot_due_ = false;
  /// The strands that have been between two runs since a pause was asked for.
  std::set<std::size_t> have_heard_;
  bool is_pausing_ = false;
  /// What any process has said at the latest pause.
  bool is_stopping_ = false;
  bool is_regrouping_ = false;
  bool is_any_writing_ = false;
};

}  // namespace rondo
