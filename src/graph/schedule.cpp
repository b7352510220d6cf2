#include "graph/schedule.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/fail.hpp"
#include "graph/channel_index.hpp"

namespace rondo {
namespace {

// Uses are numbered as runs start, and sequences start theirs at their own pace.
void check_races(const Stage& stage) {
  struct User {
    const Sequence* sequence;
    const GraphData* graph;
  };
  // A device's sends under one key are one user, whoever receives them, and so are its receives.
  std::map<std::tuple<std::string_view, std::string_view, std::size_t, Device>, User> users;
  for (const Sequence& sequence : stage.sequences) {
    for (const GraphData* graph : sequence.graphs) {
      for (const WaitGraph::Use& use : graph->waits.uses) {
        const Meeting& meeting = graph->waits.meetings[use.meeting];
        const Device device = meeting.device(use.participant);
        const std::string_view group = meeting.group ? std::string_view(meeting.group->name()) : "";
        const User& first =
            users.try_emplace({meeting.key, group, use.participant, device}, User{&sequence, graph})
                .first->second;
        if (first.sequence == &sequence) continue;
        refuse(
            "{}: graphs \"{}\" and \"{}\" both use key \"{}\" from {} while they run together "
            "({}), "
            "which is a race; give one of them another key",
            describe(graph->nodes[use.node]), first.graph->name, graph->name, meeting.key,
            to_string(device), stage.origin);
      }
    }
  }
}

}  // namespace

ChannelIndex::ChannelIndex(std::span<const Stage> stages) {
  for (const Stage& stage : stages) {
    for (const Sequence& sequence : stage.sequences) {
      for (const GraphData* graph : sequence.graphs) add(*graph);
    }
  }
}

void ChannelIndex::add(const GraphData& graph) {
  const auto [known, is_new_graph] = graphs_.try_emplace(&graph);
  if (!is_new_graph) return;
  GraphUses& uses = known->second;
  const std::vector<Meeting>& own = graph.waits.meetings;
  std::vector<std::size_t> channels;
  for (const Meeting& meeting : own) {
    const auto [entry, is_new] = channels_.try_emplace(meeting, meetings_.size());
    if (is_new) meetings_.push_back(&meeting);
    channels.push_back(entry->second);
  }

  std::vector<std::map<std::size_t, std::size_t>> counts(own.size());
  for (const WaitGraph::Use& use : graph.waits.uses) {
    uses.channels.push_back(channels[use.meeting]);
    uses.earlier.push_back(counts[use.meeting][use.participant]++);
  }
  for (std::size_t meeting = 0; meeting < own.size(); ++meeting) {
    const auto& by_participant = counts[meeting];
    const auto differs = [&](const auto& participant) {
      return participant.second != by_participant.begin()->second;
    };
    if (by_participant.size() < own[meeting].participants() ||
        std::ranges::any_of(by_participant, differs)) {
      uses.unbalanced.push_back(channels[meeting]);
    }
  }
}

void check_schedule(std::span<const Stage> stages) {
  const ChannelIndex index(stages);
  if (index.meetings().empty()) return;
  for (const Stage& stage : stages) {
    if (stage.sequences.size() > 1) check_races(stage);
  }
  check_agreements(stages, index);
  check_deadlocks(stages, index);
}

}  // namespace rondo
