#include "program/checks/key_balance.hpp"

#include <algorithm>
#include <tuple>

#include "graph/graph_data.hpp"

namespace rondo {

void KeyBalance::add(const Graph& graph, std::int64_t runs) {
  const WaitGraph& waits = GraphData::of(graph)->waits;
  for (const WaitGraph::Use& use : waits.uses) {
    const Meeting& meeting = waits.meetings[use.meeting];
    uses_.try_emplace(meeting, meeting.participants()).first->second[use.participant] +=
        static_cast<std::uint64_t>(runs);
  }
}

std::uint64_t KeyBalance::uses(const Meeting& meeting, std::size_t participant) const {
  const auto key = uses_.find(meeting);
  return key != uses_.end() ? key->second[participant] : 0;
}

bool KeyBalance::is_overdrawn() const {
  return std::ranges::any_of(uses_, [](const auto& key) {
    const auto& [meeting, counts] = key;
    return meeting.group ? std::ranges::min(counts) != std::ranges::max(counts)
                         : counts[Meeting::receiver] > counts[Meeting::sender];
  });
}

std::vector<Backlog> KeyBalance::backlogs() const {
  std::vector<Backlog> found;
  for (const auto& [meeting, counts] : uses_) {
    const std::uint64_t sent = counts[Meeting::sender];
    if (!meeting.group && sent > counts[Meeting::receiver])
      found.push_back({meeting, sent, sent - counts[Meeting::receiver]});
  }
  std::ranges::sort(found, {}, [](const Backlog& each) {
    return std::tie(each.meeting.key, each.meeting.from, each.meeting.to);
  });
  return found;
}

}  // namespace rondo
