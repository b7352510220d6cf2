#include "collective/remote/span.hpp"

#include <algorithm>
#include <map>

namespace rondo {
namespace {

void find_hosts(Span& span, const Spread& spread) {
  // By a host's first process, the host's place.
  std::map<std::uint32_t, std::size_t> places;
  for (const std::uint32_t process : span.processes) {
    const auto [entry, is_new] = places.try_emplace(spread.host_of(process), places.size());
    if (is_new) span.neighbours.emplace_back();
    span.neighbours[entry->second].push_back(process);
  }
  for (const std::uint32_t owner : span.owners) span.hosts.push_back(places[spread.host_of(owner)]);
}

void choose_leaders(Span& span) {
  const bool is_by_host = span.neighbours.size() > 1;
  span.leaders.resize(is_by_host ? span.neighbours.size() : span.processes.size());
  span.followers.resize(span.leaders.size());
  for (std::size_t participant = 0; participant < span.owners.size(); ++participant) {
    const auto process = std::ranges::lower_bound(span.processes, span.owners[participant]);
    span.places.push_back(is_by_host ? span.hosts[participant]
                                     : static_cast<std::size_t>(process - span.processes.begin()));
    span.leaders[span.places.back()] = participant;
    span.followers[span.places.back()].push_back(participant);
  }
}

}  // namespace

std::shared_ptr<const Span> Span::of(const Meeting& meeting, const Spread& spread) {
  if (spread.processes() == 1) return nullptr;
  Span span{meeting, digest_of(meeting)};
  std::vector<Device> devices;
  for (std::size_t participant = 0; participant < meeting.participants(); ++participant) {
    const Device device = devices.emplace_back(meeting.device(participant));
    if (span.owners.emplace_back(spread.process_of(device)) == spread.process())
      span.local_participants.push_back(participant);
  }
  if (span.local_participants.size() == meeting.participants()) return nullptr;
  span.processes = spread.processes_of(devices);
  find_hosts(span, spread);
  choose_leaders(span);
  return std::make_shared<const Span>(std::move(span));
}

}  // namespace rondo
