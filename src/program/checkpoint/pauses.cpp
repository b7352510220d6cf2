#include "program/checkpoint/pauses.hpp"

#include <algorithm>

namespace rondo {
namespace {

using namespace std::chrono_literals;

// Snapshots may take this part of the time.
constexpr int work_per_snapshot = 128;
// A signal loses this much work without harm. A loss should cost less.
constexpr Duration least_interval_for_signals = 200ms;
constexpr Duration least_interval_for_losses = 5ms;
// One pause that was held up must not put the next snapshot off for long.
constexpr int most_growth_of_interval = 4;

// The cost includes its pages' first touch.
Duration likely_snapshot_cost(std::size_t bytes) {
  return 300us + std::chrono::nanoseconds(bytes / 2);
}

}  // namespace

ProgramPauses::ProgramPauses(const ProgramDefinition& program, ProgramState& state,
                             VoteExchange& exchange, Scheduler& clock, PauseRules rules)
    : program_(program),
      state_(state),
      exchange_(exchange),
      clock_(clock),
      rules_(std::move(rules)),
      is_known_(program.graphs.size(), !rules_.has_checkpoint),
      keeps_snapshots_(rules_.has_checkpoint || rules_.may_heal) {
  if (rules_.may_heal) plan_snapshot(likely_snapshot_cost(state.written_bytes()));
}

void ProgramPauses::open_entry() {
  for (std::size_t strand = 0; strand < state_.strands().size(); ++strand) note_next_graph(strand);
}

void ProgramPauses::open_strands(Ensemble& ensemble) {
  const std::scoped_lock lock(mutex_);
  have_heard_.clear();
  pause_began_.reset();
  // A request that has had no pause yet stands.
  if (std::exchange(is_pausing_, false)) {
    pause_here_ = {};
    pause_everywhere_ = {};
  }
  if (is_asked()) pause_here_.request_stop();
  ensemble.stop_here = pause_here_.get_token();
  ensemble.stop_everywhere = pause_everywhere_;
}

void ProgramPauses::ask_for_pause() {
  const std::scoped_lock lock(mutex_);
  pause_here_.request_stop();
}

Instant ProgramPauses::check_snapshot_age() {
  const Instant now = clock_.now();
  const std::scoped_lock lock(mutex_);
  if (now >= next_snapshot_ && !is_writing_) pause_here_.request_stop();
  const Instant latest = now + std::min(snapshot_interval_, least_interval_for_signals);
  return now < next_snapshot_ ? std::min(next_snapshot_, latest) : latest;
}

void ProgramPauses::record(std::size_t strand, const StrandPosition& position) {
  const std::scoped_lock lock(mutex_);
  StrandPosition& known = state_.strands()[strand];
  if (position.runs == known.runs) return;
  const bool is_step = position.runs[0] != known.runs[0];
  known = position;
  is_saved_ = is_kept_ = false;
  if (!keeps_snapshots_) can_abandon_step_ = false;
  note_next_graph(strand);
  if (rules_.every == 0 || !is_step) return;
  ++unsaved_steps_;
  is_save_due_ = is_save_due_ || position.runs[0] % rules_.every == 0;
}

void ProgramPauses::note_next_graph(std::size_t strand) {
  const StrandPosition& position = state_.strands()[strand];
  if (position.is_done) return;
  const std::size_t graph = program_.schedule[state_.entry()].strands[strand].graphs[position.turn];
  if (is_known_[graph]) return;
  is_known_[graph] = true;
  is_snapshot_due_ = keeps_snapshots_ && !is_kept_;
}

bool ProgramPauses::wants_pause(std::size_t strand) {
  const std::scoped_lock lock(mutex_);
  const bool is_requested =
      (exchange_.is_alone() ? pause_here_ : pause_everywhere_).stop_requested();
  const bool is_due =
      is_requested && (!exchange_.is_alone() || is_asked() || is_last_to_hear(strand));
  if (!(is_due || is_save_due_ || is_snapshot_due_) || std::exchange(is_pausing_, true))
    return false;
  restart_clock();
  return true;
}

// A snapshot waits for the slowest strand to end its run, so that the others need not.
bool ProgramPauses::is_last_to_hear(std::size_t strand) {
  have_heard_.insert(strand);
  for (std::size_t other = 0; other < state_.strands().size(); ++other) {
    if (!state_.strands()[other].is_done && !have_heard_.contains(other)) return false;
  }
  return true;
}

Future<RunCounts> ProgramPauses::agree_on_pause(const RunCounts& started) {
  Vote own;
  WireWriter writer(own.payload);
  writer.put(rules_.stop.stop_requested());
  writer.put(rules_.regroup.stop_requested());
  writer.put(is_writing_.load());
  for (const std::int64_t runs : started) writer.put(runs);
  return exchange_.gather(std::move(own)).then([this, started](const std::vector<Vote>& votes) {
    check_verdict(votes);
    const std::scoped_lock lock(mutex_);
    RunCounts most = started;
    is_any_writing_ = false;
    for (const Vote& vote : votes) {
      WireReader reader(vote.payload);
      for (bool* flag : {&is_stopping_, &is_regrouping_, &is_any_writing_})
        *flag = reader.take<bool>() || *flag;
      for (std::int64_t& runs : most) runs = std::max(runs, reader.take<std::int64_t>());
    }
    return most;
  });
}

Decision ProgramPauses::decide() {
  is_snapshot_due_ = false;
  if (!pause_began_) restart_clock();
  const bool is_unsaved = rules_.has_checkpoint && !is_saved_;
  if (state_.has_ended()) return is_unsaved ? Decision::save : Decision::go_on;
  if (is_stopping_) return is_unsaved ? Decision::save : Decision::stop;
  // Entries that are shorter than the interval add up.
  if (is_save_due_ ||
      (rules_.every > 0 && unsaved_steps_ >= rules_.every && state_.has_entry_ended()))
    return Decision::save;
  if (is_regrouping_) return Decision::regroup;
  return is_pausing_ && keeps_snapshots_ && !is_kept_ && !is_any_writing_ ? Decision::take_snapshot
                                                                          : Decision::go_on;
}

void ProgramPauses::note_kept(bool has_room) {
  keeps_snapshots_ = keeps_snapshots_ && has_room;
  is_kept_ = true;
  can_abandon_step_ = has_room;
  const Instant now = clock_.now();
  plan_snapshot(now - pause_began_.value_or(now));
}

void ProgramPauses::note_saved() {
  is_saved_ = is_kept_ = can_abandon_step_ = true;
  is_save_due_ = false;
  unsaved_steps_ = 0;
}

void ProgramPauses::plan_snapshot(Duration cost) {
  const std::scoped_lock lock(mutex_);
  Duration interval = work_per_snapshot * cost;
  if (interval / most_growth_of_interval > snapshot_interval_)
    interval = most_growth_of_interval * snapshot_interval_;
  snapshot_interval_ =
      std::max(interval, rules_.may_heal ? least_interval_for_losses : least_interval_for_signals);
  next_snapshot_ = keeps_snapshots_ ? clock_.now() + snapshot_interval_ : Instant::max();
}

}  // namespace rondo
