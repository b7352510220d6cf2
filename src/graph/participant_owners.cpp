#include "graph/participant_owners.hpp"

namespace rondo {

void ParticipantOwners::add(std::size_t owner, const GraphData& graph) {
  std::vector<std::vector<std::optional<std::size_t>>*> participants;
  participants.reserve(graph.waits.meetings.size());
  for (const Meeting& meeting : graph.waits.meetings)
    participants.push_back(&owners_.try_emplace(meeting, meeting.participants()).first->second);
  for (const WaitGraph::Use& use : graph.waits.uses)
    (*participants[use.meeting])[use.participant] = owner;
}

std::optional<std::size_t> ParticipantOwners::find(const Meeting& meeting,
                                                   std::size_t participant) const {
  const auto entry = owners_.find(meeting);
  return entry != owners_.end() ? entry->second[participant] : std::nullopt;
}

}  // namespace rondo
