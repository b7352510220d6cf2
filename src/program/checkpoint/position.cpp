#include "program/checkpoint/position.hpp"

#include <algorithm>
#include <functional>

#include "core/fail.hpp"
#include "core/same_bits.hpp"
#include "core/text.hpp"
#include "files/safetensors.hpp"
#include "program/schedule/best_epoch.hpp"

namespace rondo {
namespace {

SavedStrand save_strand(const ProgramDefinition& program, const ScheduleStrand& strand,
                        const StrandPosition& position) {
  SavedStrand saved{.by_epoch = strand.by_epoch, .runs = position.runs, .is_met = position.is_met};
  for (const std::size_t graph : strand.graphs)
    saved.graphs.push_back(escape_tensor_name(program.graphs[graph].name));
  if (strand.monitor)
    saved.monitor = {describe_rule(*strand.monitor), position.best, goes_back(strand, position)};
  return saved;
}

// The proof does not cover outputs that a checkpoint of other ranks has brought. Every process has
// all the copies of those, and so comes to the same answer.
bool has_unequal(const Copies& copies) {
  return std::ranges::none_of(copies, std::logical_not{}) && !all_same_bits(copies);
}

bool has_run(const SavedStrand& strand) {
  return std::ranges::any_of(strand.runs, [](std::int64_t runs) { return runs > 0; });
}

// What has not run yet may differ.
void check_same_entries(const ProgramDefinition& program, const SavedProgram& saved) {
  const auto is_same = [&](const ScheduleStrand& strand, const SavedStrand& theirs) {
    const SavedStrand ours = save_strand(program, strand, StrandPosition(strand));
    return ours.graphs == theirs.graphs && ours.by_epoch == theirs.by_epoch &&
           (strand.until || !theirs.is_met);
  };
  for (std::size_t entry = 0; entry < saved.entries.size(); ++entry) {
    if (std::ranges::none_of(saved.entries[entry], has_run)) continue;
    if (entry < program.schedule.size() &&
        std::ranges::equal(program.schedule[entry].strands, saved.entries[entry], is_same))
      continue;
    fail(Code::failed_precondition,
         "it is of another schedule: it has run entry {} of \"run\", which is not the same here",
         entry + 1);
  }
}

// How many runs a strand's rounds give one of its graphs.
struct Quota {
  std::int64_t a_turn = 1;
  /// The part of the first turn that an earlier entry has had.
  std::int64_t head_start = 0;
  std::optional<std::int64_t> most;

  [[nodiscard]] std::int64_t after(std::int64_t rounds) const {
    const std::int64_t runs = rounds == 0 ? 0 : rounds * a_turn - head_start;
    return std::min(runs, most.value_or(runs));
  }
  [[nodiscard]] std::int64_t rounds_within(std::int64_t runs) const {
    if (!most || runs < *most) return (runs + head_start) / a_turn;
    return (*most + head_start + a_turn - 1) / a_turn;
  }
};

// The furthest that the strand gets without running any graph more often than `made`.
StrandPosition furthest_position(const ScheduleStrand& strand, std::span<const Quota> quotas,
                                 std::span<const std::int64_t> made) {
  StrandPosition position(strand);
  if (position.is_done) return position;
  position.round = strand.rounds;
  for (std::size_t index = 0; index < made.size(); ++index)
    position.round = std::min(position.round, quotas[index].rounds_within(made[index]));
  position.is_done =
      position.round == strand.rounds || strand.steps == quotas[0].after(position.round);
  bool has_had_turn = !position.is_done;
  for (std::size_t index = 0; index < made.size(); ++index) {
    const std::int64_t quota = quotas[index].after(position.round + (has_had_turn ? 1 : 0));
    position.runs[index] = std::min(made[index], quota);
    has_had_turn = has_had_turn && made[index] >= quota;
    if (has_had_turn) ++position.turn;
  }
  return position;
}

// Walks the schedule as far as the saved runs go.
class ScheduleWalk {
 public:
  ScheduleWalk(const ProgramDefinition& program, const SavedProgram& saved,
               std::span<GraphRunner> graphs)
      : graphs_(graphs),
        position_(start_position(program)),
        runs_(graphs.size()),
        runs_again_(graphs.size()) {
    for (std::size_t entry = 0; entry < position_.size(); ++entry) {
      const bool was_reached = !has_work_left_ && entry < saved.entries.size() &&
                               std::ranges::any_of(saved.entries[entry], has_run);
      for (std::size_t index = 0; index < position_[entry].size(); ++index) {
        const ScheduleStrand& strand = program.schedule[entry].strands[index];
        if (was_reached) position_[entry][index] = follow(strand, saved.entries[entry][index]);
        note_work_left(strand, position_[entry][index]);
      }
    }
  }

  void restore_graph(std::size_t index, const SavedGraph& saved) const {
    GraphRunner& graph = graphs_[index];
    const std::int64_t runs = runs_[index];
    if (runs == saved.runs) return graph.restore(saved);
    // The metrics and outputs of the runs that are dropped must be replaced, or not wanted.
    const bool starts_afresh =
        runs == 0 || (runs_again_[index] && runs % graph.runs_an_epoch() == 0);
    if (!graph.graph().changes_variables && starts_afresh) return graph.skip(saved, runs);
    fail(Code::failed_precondition,
         "graph \"{}\" has had {} there, but this schedule gives it {} up to that point; give the "
         "entries of \"run\" the epochs, steps and repeats that they had",
         graph.graph().name, counted(static_cast<std::size_t>(saved.runs), "run"), runs);
  }

  [[nodiscard]] const Position& position() const noexcept { return position_; }

 private:
  StrandPosition follow(const ScheduleStrand& strand, const SavedStrand& saved) {
    std::vector<Quota> quotas;
    for (const std::size_t graph : strand.graphs) {
      const std::int64_t a_turn = strand.by_epoch ? graphs_[graph].runs_an_epoch() : 1;
      quotas.push_back(
          {a_turn, runs_[graph] % a_turn, quotas.empty() ? strand.steps : std::nullopt});
    }
    StrandPosition position = furthest_position(strand, quotas, saved.runs);
    position.is_met = saved.is_met && position.runs == saved.runs;
    if (strand.until && !strand.is_skipped() && position.is_done && !position.is_met) {
      fail(Code::failed_precondition, "{}: it is still false after {}", strand.until->subject,
           counted(static_cast<std::size_t>(position.round), "run"));
    }
    position.is_done = position.is_done || position.is_met;
    if (saved.monitor && position.round >= saved.monitor->best.epoch) {
      position.best = saved.monitor->best;
      position.best.is_beaten_by_last &= position.is_done && position.runs == saved.runs;
      const bool is_between_epochs =
          position.turn == 0 && position.runs[0] == quotas[0].after(position.round);
      position.is_done |= is_between_epochs && is_out_of_patience(strand, position);
    }
    for (std::size_t index = 0; index < quotas.size(); ++index)
      runs_[strand.graphs[index]] += position.runs[index];
    return position;
  }

  void note_work_left(const ScheduleStrand& strand, const StrandPosition& position) {
    if (position.is_done) return;
    has_work_left_ = true;
    const bool has_next_round =
        position.round + 1 < strand.rounds && strand.steps != position.runs[0];
    for (std::size_t index = has_next_round ? 0 : position.turn; index < strand.graphs.size();
         ++index)
      runs_again_[strand.graphs[index]] = true;
  }

  std::span<GraphRunner> graphs_;
  Position position_;
  /// By graph.
  std::vector<std::int64_t> runs_;
  std::vector<bool> runs_again_;
  bool has_work_left_ = false;
};

}  // namespace

Position start_position(const ProgramDefinition& program) {
  Position position;
  for (const RunEntry& entry : program.schedule)
    position.emplace_back(entry.strands.begin(), entry.strands.end());
  return position;
}

SavedProgram save_position(const ProgramDefinition& program, const Position& position,
                           std::span<const GraphRunner> graphs, const ReplicationProof& proof) {
  SavedProgram saved{.contents = program.contents.get()};
  for (std::size_t index = 0; index < graphs.size(); ++index) {
    if (graphs[index].runs() == 0) continue;
    SavedGraph& graph = saved.graphs[escape_tensor_name(graphs[index].graph().name)] =
        graphs[index].save();
    const auto drop_equal_copies = [&](std::span<SavedOutput> outputs) {
      for (std::size_t output = 0; output < outputs.size(); ++output) {
        Copies& copies = outputs[output].copies;
        if (proof.is_output_equal(index, output) && !has_unequal(copies)) keep_one_copy(copies);
      }
    };
    drop_equal_copies(graph.outputs);
    if (graph.best) drop_equal_copies(graph.best->outputs);
  }
  for (std::size_t entry = 0; entry < position.size(); ++entry) {
    std::vector<SavedStrand>& strands = saved.entries.emplace_back();
    for (const ScheduleStrand& strand : program.schedule[entry].strands)
      strands.push_back(save_strand(program, strand, position[entry][strands.size()]));
  }
  return saved;
}

void check_same_monitors(const ProgramDefinition& program, const SavedProgram& saved) {
  const std::string none = "watch no metric";
  for (std::size_t entry = 0; entry < std::min(saved.entries.size(), program.schedule.size());
       ++entry) {
    if (std::ranges::none_of(saved.entries[entry], has_run)) continue;
    const std::optional<Monitor>& monitor = program.schedule[entry].strands[0].monitor;
    const std::optional<SavedMonitor>& saved_monitor = saved.entries[entry][0].monitor;
    const std::string ours = monitor ? describe_rule(*monitor) : none;
    const std::string theirs = saved_monitor ? saved_monitor->rule : none;
    if (ours == theirs) continue;
    fail(Code::failed_precondition,
         "it is of another schedule: entry {} of \"run\" is to {} there, and to {} here", entry + 1,
         theirs, ours);
  }
}

Position restore_position(const ProgramDefinition& program, const SavedProgram& saved,
                          std::span<GraphRunner> graphs) {
  check_same_entries(program, saved);
  std::vector<std::pair<std::size_t, const SavedGraph*>> known;
  for (std::size_t index = 0; index < graphs.size(); ++index) {
    const auto found = saved.graphs.find(escape_tensor_name(graphs[index].graph().name));
    if (found == saved.graphs.end()) continue;
    graphs[index].check(found->second);
    known.emplace_back(index, &found->second);
  }
  const ScheduleWalk walk(program, saved, graphs);
  for (const auto& [index, graph] : known) walk.restore_graph(index, *graph);
  for (std::size_t entry = 0; entry < program.schedule.size(); ++entry) {
    for (std::size_t strand = 0; strand < program.schedule[entry].strands.size(); ++strand)
      choose_results(program.schedule[entry].strands[strand], walk.position()[entry][strand],
                     graphs);
  }
  return walk.position();
}

KeyBalance balance_of(std::span<const GraphRunner> graphs) {
  KeyBalance balance;
  for (const GraphRunner& graph : graphs) balance.add(graph.graph().graph, graph.runs());
  return balance;
}

}  // namespace rondo
