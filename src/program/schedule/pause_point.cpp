#include "program/schedule/pause_point.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <unordered_map>

#include "graph/rehearsal.hpp"

namespace rondo {
namespace {

constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();

class PauseSearch {
 public:
  PauseSearch(std::span<const StrandPosition> from, const KeyBalance& balance, RunCounts started)
      : from_(from), balance_(balance), counts_(std::move(started)) {}

  void add_strand(std::size_t strand, const GraphData& graph) {
    for (const WaitGraph::Use& use : graph.waits.uses) {
      const Meeting& meeting = graph.waits.meetings[use.meeting];
      Key& key = keys_[meeting];
      key.parties.resize(meeting.participants());
      key.parties[use.participant].strand = strand;
      ++key.parties[use.participant].uses_a_run;
      if (meeting.group || use.participant != Meeting::sender) continue;
      const UseCount capacity = graph.nodes[use.node].call->capacity;
      key.room = key.room ? std::min(*key.room + 1, capacity) : capacity;
    }
  }

  /// Raises the counts by what the runs up to them wait for. False if that is nothing.
  bool step(std::span<const std::size_t> alternation) {
    const RunCounts before = counts_;
    for (const auto& [meeting, key] : keys_) follow_key(meeting, key);
    for (std::size_t place = 0; place < alternation.size(); ++place) {
      if (!runs_again(alternation[place])) continue;
      for (std::size_t other = 0; other < alternation.size(); ++other)
        raise(alternation[other], counts_[alternation[place]] - (other > place ? 1 : 0));
    }
    return counts_ != before;
  }

  [[nodiscard]] const RunCounts& counts() const noexcept { return counts_; }

 private:
  struct Party {
    std::optional<std::size_t> strand;
    UseCount uses_a_run = 0;
  };
  struct Key {
    /// By participant.
    std::vector<Party> parties;
    /// How many values may be unreceived as a run of the sender ends.
    std::optional<UseCount> room;
  };

  [[nodiscard]] bool runs_again(std::size_t strand) const {
    return counts_[strand] > from_[strand].runs[0];
  }

  void raise(std::size_t strand, UseCount count) {
    if (from_[strand].is_done) return;
    counts_[strand] =
        static_cast<std::int64_t>(std::clamp<UseCount>(count, counts_[strand], endless));
  }

  void follow_key(const Meeting& meeting, const Key& key) {
    const auto uses = [&](std::size_t participant) {
      const auto& [strand, uses_a_run] = key.parties[participant];
      return balance_.uses(meeting, participant) +
             (strand ? uses_a_run * (counts_[*strand] - from_[*strand].runs[0]) : 0);
    };
    const auto need = [&](std::size_t participant, UseCount wanted) {
      const auto& [strand, uses_a_run] = key.parties[participant];
      const UseCount lacking = wanted - uses(participant);
      if (strand && lacking > 0) raise(*strand, counts_[*strand] + (lacking - 1) / uses_a_run + 1);
    };
    if (meeting.group) {
      UseCount most = 0;
      for (std::size_t participant = 0; participant < meeting.participants(); ++participant)
        most = std::max(most, uses(participant));
      for (std::size_t participant = 0; participant < meeting.participants(); ++participant)
        need(participant, most);
      return;
    }
    need(Meeting::sender, uses(Meeting::receiver));
    if (key.room && runs_again(*key.parties[Meeting::sender].strand))
      need(Meeting::receiver, uses(Meeting::sender) - *key.room);
  }

  std::span<const StrandPosition> from_;
  const KeyBalance& balance_;
  RunCounts counts_;
  std::unordered_map<Meeting, Key, Meeting::Hash> keys_;
};

}  // namespace

RunCounts find_pause_point(const ProgramDefinition& program, const RunEntry& entry,
                           std::span<const StrandPosition> from, const KeyBalance& balance,
                           std::span<const std::size_t> alternation, RunCounts started) {
  if (entry.strands.size() == 1) return started;
  PauseSearch search(from, balance, std::move(started));
  for (std::size_t strand = 0; strand < entry.strands.size(); ++strand)
    search.add_strand(strand,
                      *GraphData::of(program.graphs[entry.strands[strand].graphs[0]].graph));
  for (std::size_t steps = 10'000 + entry.strands.size(); steps > 0; --steps) {
    if (!search.step(alternation)) return search.counts();
  }
  return RunCounts(entry.strands.size(), endless);
}

}  // namespace rondo
