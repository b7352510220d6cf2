#include "graph/seat_owners.hpp"

namespace rondo {

void SeatOwners::add(std::size_t owner, const GraphData& graph) {
  std::vector<std::vector<std::optional<std::size_t>>*> seats;
  seats.reserve(graph.waits.meetings.size());
  for (const Meeting& meeting : graph.waits.meetings)
    seats.push_back(&owners_.try_emplace(meeting, meeting.seats()).first->second);
  for (const WaitGraph::Use& use : graph.waits.uses) (*seats[use.meeting])[use.seat] = owner;
}

std::optional<std::size_t> SeatOwners::find(const Meeting& meeting, std::size_t seat) const {
  const auto entry = owners_.find(meeting);
  return entry != owners_.end() ? entry->second[seat] : std::nullopt;
}

}  // namespace rondo
