// Whether a schedule runs to its end. A *position* says how many runs each sequence has ended,
// which fixes the number of every use. A *round* rehearses the next run of each, and moves on those
// that end; when none does, that is the deadlock.
//
// Rounds soon fall into a cycle, which is leapt over as far as it still plays the same. Runs that
// are taken as ended can only help the others, so a leap may hide a deadlock but never invents one.

#include <algorithm>
#include <optional>

#include "core/hash.hpp"
#include "graph/channel_index.hpp"
#include "graph/participant_owners.hpp"
#include "graph/rehearsal.hpp"

namespace rondo {
namespace {

using Position = std::vector<UseCount>;

// In vertices rehearsed: about a second's work. Past it a stage gets only `least_rounds`, which is
// enough to bisect any count twice, and a deadlock that takes more is left for the runtime to find.
constexpr std::int64_t most_work = 3'000'000;
constexpr std::int64_t least_rounds = 160;
constexpr std::size_t first_window = 4;

// The least p for which each item equals the one p before it.
std::size_t period_of(const std::vector<std::uint64_t>& items) {
  std::vector<std::size_t> borders(items.size());
  for (std::size_t at = 1, border = 0; at < items.size(); borders[at++] = border) {
    while (border > 0 && items[at] != items[border]) border = borders[border - 1];
    if (items[at] == items[border]) ++border;
  }
  return items.size() - borders.back();
}

class Player final : private Surroundings {
 public:
  explicit Player(const ChannelIndex& index) : index_(index), uncounted_(index.meetings().size()) {
    for (const Meeting* meeting : index.meetings()) uses_.emplace_back(meeting->participants());
  }

  void play(const Stage& stage) {
    sequences_.clear();
    end_.clear();
    for (const Sequence& sequence : stage.sequences) {
      const auto has_keys = [](const GraphData* graph) { return !graph->waits.uses.empty(); };
      if (std::ranges::none_of(sequence.graphs, has_keys)) continue;
      sequences_.push_back(&sequence);
      const UseCount rounds =
          sequence.is_open_ended ? std::min<std::int64_t>(sequence.rounds, 1) : sequence.rounds;
      end_.push_back(rounds * length_of(sequences_.size() - 1));
    }
    position_.assign(end_.size(), 0);
    stage_rounds_ = 0;

    std::size_t window = first_window;
    do {
      if (!play_and_leap(window)) window *= 2;
    } while (position_ != end_ && !is_spent());
    move_to(end_);
    for (const Sequence* sequence : sequences_) {
      for (const GraphData* graph : sequence->graphs) lose_count(*sequence, *graph);
    }
  }

 private:
  [[nodiscard]] bool is_over(const InstanceName& instance) const override {
    return uncounted_[instance.channel];
  }
  [[nodiscard]] bool comes_anyway(const InstanceName& instance,
                                  std::size_t participant) const override {
    return instance.number < uses_[instance.channel][participant];
  }
  [[nodiscard]] std::optional<std::size_t> comes_after(const Meeting& meeting,
                                                       std::size_t participant) const override {
    return later_runs_.find(meeting, participant);
  }

  [[nodiscard]] bool is_spent() const {
    return work_ >= most_work && stage_rounds_ >= least_rounds;
  }

  [[nodiscard]] UseCount length_of(std::size_t sequence) const {
    return sequences_[sequence]->graphs.size();
  }

  // Gives whether it leapt further than it played.
  bool play_and_leap(std::size_t window) {
    std::vector<Position> positions;
    std::vector<std::uint64_t> rounds;
    while (rounds.size() < window) {
      if (position_ == end_ || is_spent()) return false;
      positions.push_back(position_);
      rounds.push_back(play_round(true));
    }
    const std::size_t period = period_of(rounds);
    if (2 * period > window) return false;
    const UseCount cycles = leap(positions[window - period], std::span(rounds).last(period));
    return cycles * static_cast<UseCount>(period) >= static_cast<UseCount>(window);
  }

  // `cycle` is the rounds that led here from `before`. Gives how many times it is leapt.
  UseCount leap(const Position& before, std::span<const std::uint64_t> cycle) {
    const Position start = position_;
    const auto after = [&](UseCount cycles) {
      Position position = start;
      for (std::size_t each = 0; each < start.size(); ++each)
        position[each] += cycles * (start[each] - before[each]);
      return position;
    };
    const auto plays_the_same = [&](UseCount cycles) {
      move_to(after(cycles));
      return std::ranges::all_of(cycle,
                                 [&](std::uint64_t round) { return play_round(false) == round; });
    };

    std::optional<UseCount> room;
    for (std::size_t each = 0; each < start.size(); ++each) {
      if (start[each] == before[each]) continue;
      const UseCount fits = (end_[each] - start[each]) / (start[each] - before[each]);
      room = std::min(room.value_or(fits), fits);
    }
    // The furthest is tried first, since most cycles last to the end.
    UseCount good = 0;
    UseCount bad = room.value_or(0);
    for (UseCount trial = bad - 1; trial > good && !is_spent(); trial = good + (bad - good) / 2) {
      (plays_the_same(trial) ? good : bad) = trial;
    }
    move_to(after(good));
    return good;
  }

  // Gives a hash of which graphs ended. A trial throws nothing, and leaves no mark but the
  // position.
  std::uint64_t play_round(bool is_real) {
    std::vector<RehearsedRun> runs;
    std::vector<std::size_t> owners;
    work_ += static_cast<std::int64_t>(sequences_.size()) + 10;
    ++stage_rounds_;
    for (std::size_t each = 0; each < sequences_.size(); ++each) {
      if (position_[each] == end_[each]) continue;
      runs.push_back(next_run(each));
      owners.push_back(each);
    }
    const Rehearsal rehearsal(runs, *this);

    Position next = position_;
    std::uint64_t hash = 0;
    for (std::size_t run = 0; run < runs.size(); ++run) {
      if (!rehearsal.ends(run)) continue;
      const std::size_t each = owners[run];
      hash = mix(mix(hash, each), static_cast<std::uint64_t>(next[each]++ % length_of(each)));
      if (is_real) lose_count(*sequences_[each], *runs[run].graph);
    }
    if (is_real && next == position_) throw Error(verdict(runs, owners));
    move_to(next);
    return hash;
  }

  // None of the runs ends, so telling which participants their successors would supply changes only
  // the words.
  Status verdict(const std::vector<RehearsedRun>& runs, const std::vector<std::size_t>& owners) {
    for (std::size_t run = 0; run < runs.size(); ++run) {
      const std::size_t each = owners[run];
      const Sequence& sequence = *sequences_[each];
      const UseCount end = sequence.rounds * length_of(each);
      for (UseCount later = 1; later <= length_of(each) && position_[each] + later < end; ++later)
        later_runs_.add(run, *graph_at(each, position_[each] + later));
    }
    return Rehearsal(runs, *this).verdict();
  }

  [[nodiscard]] const GraphData* graph_at(std::size_t sequence, UseCount position) const {
    return sequences_[sequence]->graphs[static_cast<std::size_t>(position % length_of(sequence))];
  }

  RehearsedRun next_run(std::size_t sequence) {
    RehearsedRun run{graph_at(sequence, position_[sequence])};
    const ChannelIndex::GraphUses& uses = index_.of(*run.graph);
    for (std::size_t use = 0; use < uses.channels.size(); ++use) {
      const UseCount ended = uses_[uses.channels[use]][run.graph->waits.uses[use].participant];
      run.instances.push_back(
          {uses.channels[use], ended + static_cast<UseCount>(uses.earlier[use])});
    }
    work_ += static_cast<std::int64_t>(run.graph->waits.successors.size());
    return run;
  }

  void lose_count(const Sequence& sequence, const GraphData& graph) {
    if (!sequence.is_open_ended || sequence.rounds == 0) return;
    for (const std::size_t channel : index_.of(graph).unbalanced) uncounted_[channel] = true;
  }

  void move_to(const Position& target) {
    for (std::size_t each = 0; each < sequences_.size(); ++each) {
      const UseCount length = length_of(each);
      UseCount later = length;
      for (const GraphData* graph : sequences_[each]->graphs) {
        --later;
        const UseCount runs = (target[each] + later) / length - (position_[each] + later) / length;
        if (runs == 0) continue;
        auto channel = index_.of(*graph).channels.begin();
        for (const WaitGraph::Use& use : graph->waits.uses)
          uses_[*channel++][use.participant] += runs;
      }
    }
    position_ = target;
  }

  const ChannelIndex& index_;
  /// By channel and participant: the uses of the runs that have ended.
  std::vector<std::vector<UseCount>> uses_;
  /// By channel: whether data has decided the counts, so that no wait on it is certain.
  std::vector<bool> uncounted_;
  std::int64_t work_ = 0;
  /// Empty until a verdict is wanted.
  ParticipantOwners later_runs_;

  std::vector<const Sequence*> sequences_;
  Position position_;
  Position end_;
  std::int64_t stage_rounds_ = 0;
};

}  // namespace

void check_deadlocks(std::span<const Stage> stages, const ChannelIndex& index) {
  Player player(index);
  for (const Stage& stage : stages) player.play(stage);
}

}  // namespace rondo
