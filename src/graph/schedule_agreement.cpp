// Whether the n-th use of a key by one device agrees with the n-th by the others. Over a schedule a
// participant's uses are a few *patterns*, each repeated. Two patterns of p and q uses that agree
// for p + q in a row agree for as long as both go on (Fine and Wilf), so the repeats need not be
// walked.

#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "graph/channel_index.hpp"
#include "graph/inference.hpp"
#include "graph/rehearsal.hpp"

namespace rondo {
namespace {

struct KeyUse {
  const GraphData* graph;
  const WaitGraph::Use* use;

  [[nodiscard]] const Node& node() const { return graph->nodes[use->node]; }
  [[nodiscard]] Signature signature() const {
    return signature_of(*graph, graph->types, use->node, use->rank);
  }
};

struct Pattern {
  std::vector<KeyUse> uses;
  /// The pattern's length, with its repeats.
  UseCount length = 0;
};

struct Participant {
  std::vector<Pattern> patterns;
  UseCount length = 0;
};

struct ChannelUses {
  std::map<std::size_t, Participant> participants;
  /// Whether the numbers of later uses depend on data.
  bool has_lost_count = false;
};

class Cursor {
 public:
  explicit Cursor(const Participant& participant) : patterns_(participant.patterns) {}

  [[nodiscard]] bool at_end() const { return patterns_.empty(); }
  [[nodiscard]] UseCount left() const { return patterns_[0].length - done_; }
  [[nodiscard]] UseCount period() const { return patterns_[0].uses.size(); }
  [[nodiscard]] const KeyUse& ahead(UseCount count) const {
    return patterns_[0].uses[static_cast<std::size_t>((done_ + count) % period())];
  }
  void advance(UseCount count) {
    done_ += count;
    if (left() > 0) return;
    patterns_ = patterns_.subspan(1);
    done_ = 0;
  }

 private:
  std::span<const Pattern> patterns_;
  UseCount done_ = 0;
};

void compare(const Meeting& meeting, Cursor one, Cursor other) {
  while (!one.at_end() && !other.at_end()) {
    const UseCount shared = std::min(one.left(), other.left());
    for (UseCount step = 0; step < std::min(shared, one.period() + other.period()); ++step) {
      try {
        check_agreement(one.ahead(step).signature(), other.ahead(step).signature());
      } catch (const Error& error) {
        refuse("{}: {}: {} (it meets {})", describe(other.ahead(step).node()), to_string(meeting),
               error.what(), describe(one.ahead(step).node()));
      }
    }
    one.advance(shared);
    other.advance(shared);
  }
}

bool knows_its_shapes(const Participant& participant) {
  return std::ranges::all_of(participant.patterns, [](const Pattern& pattern) {
    return std::ranges::all_of(
        pattern.uses, [](const KeyUse& use) { return use.signature().type.shape.is_known(); });
  });
}

// Two participants that agree with a third agree with each other only if the third knows its
// shapes. So each is compared with the first that does, and with a few before that one.
void compare_participants(const Meeting& meeting, const ChannelUses& channel) {
  constexpr std::size_t most_unsure = 8;
  std::vector<const Participant*> references;
  bool has_sure_one = false;
  for (const auto& [place, participant] : channel.participants) {
    for (const Participant* reference : references)
      compare(meeting, Cursor(*reference), Cursor(participant));
    if (has_sure_one) continue;
    has_sure_one = knows_its_shapes(participant);
    if (has_sure_one || references.size() < most_unsure) references.push_back(&participant);
  }
}

void append(std::vector<ChannelUses>& channels, const ChannelIndex& index,
            std::span<const GraphData* const> graphs, std::int64_t rounds) {
  std::map<std::pair<std::size_t, std::size_t>, std::vector<KeyUse>> patterns;
  for (const GraphData* graph : graphs) {
    auto channel = index.of(*graph).channels.begin();
    for (const WaitGraph::Use& use : graph->waits.uses)
      patterns[{*channel++, use.participant}].push_back({graph, &use});
  }
  for (auto& [place, uses] : patterns) {
    if (channels[place.first].has_lost_count) continue;
    Participant& participant = channels[place.first].participants[place.second];
    const UseCount length = UseCount{rounds} * static_cast<UseCount>(uses.size());
    participant.patterns.push_back({std::move(uses), length});
    participant.length += length;
  }
}

// The channels whose participants, after an unknown number of this graph's runs, are an unknown way
// apart.
std::vector<std::size_t> uncounted(const std::vector<ChannelUses>& channels,
                                   const ChannelIndex::GraphUses& uses) {
  std::vector<std::size_t> lost = uses.unbalanced;
  for (const std::size_t channel : uses.channels) {
    const auto& participants = channels[channel].participants;
    // Only a sender can be ahead, and its receiver is the one other participant.
    if (!participants.empty() &&
        participants.begin()->second.length != participants.rbegin()->second.length)
      lost.push_back(channel);
  }
  return lost;
}

}  // namespace

void check_agreements(std::span<const Stage> stages, const ChannelIndex& index) {
  std::vector<ChannelUses> channels(index.meetings().size());
  for (const Stage& stage : stages) {
    std::vector<std::size_t> lost;
    for (const Sequence& sequence : stage.sequences) {
      if (sequence.rounds == 0) continue;
      if (!sequence.is_open_ended) {
        append(channels, index, sequence.graphs, sequence.rounds);
        continue;
      }
      for (const GraphData* const& graph : sequence.graphs) {
        // This sequence's later graphs lose count at once; the other sequences keep it to the
        // stage's end.
        if (sequence.graphs.size() > 1) {
          for (const std::size_t channel : std::exchange(lost, {}))
            channels[channel].has_lost_count = true;
        }
        append(channels, index, {&graph, 1}, 1);
        std::ranges::copy(uncounted(channels, index.of(*graph)), std::back_inserter(lost));
      }
    }
    for (const std::size_t channel : lost) channels[channel].has_lost_count = true;
  }

  for (std::size_t channel = 0; channel < channels.size(); ++channel) {
    compare_participants(*index.meetings()[channel], channels[channel]);
  }
}

}  // namespace rondo
