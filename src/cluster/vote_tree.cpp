#include "cluster/vote_tree.hpp"

#include <algorithm>

namespace rondo {

void find_vote_edges(const Processes& processes, std::uint32_t process, VoteFanout fanout,
                     std::vector<VoteEdge>& edges) {
  const std::size_t count = processes.size();
  const auto place =
      static_cast<std::size_t>(std::ranges::lower_bound(processes, process) - processes.begin());
  std::size_t block = 1;
  while (block * fanout.top < count) block *= fanout.radix;
  // The places that this process speaks for, unless the list ends first.
  std::size_t width = 1;
  while (width < block && place % (width * fanout.radix) == 0) width *= fanout.radix;

  edges.clear();
  const auto add = [&](VoteEdge::Role role, std::size_t first, std::size_t places) {
    if (first != place && first < count)
      edges.push_back({role, processes[first], processes[std::min(first + places, count) - 1]});
  };
  if (width < block) add(VoteEdge::Role::parent, place - place % (width * fanout.radix), 1);
  for (std::size_t root = 0; width == block && root < count; root += block)
    add(VoteEdge::Role::peer, root, block);
  while (width > 1) {
    width /= fanout.radix;
    for (std::size_t digit = fanout.radix - 1; digit > 0; --digit)
      add(VoteEdge::Role::child, place + digit * width, width);
  }
}

std::uint32_t next_hop(const Processes& processes, std::uint32_t from, std::uint32_t to,
                       VoteFanout fanout) {
  std::vector<VoteEdge> edges;
  find_vote_edges(processes, from, fanout, edges);
  const auto edge = std::ranges::find_if(
      edges, [&](const VoteEdge& each) { return each.process <= to && to <= each.last; });
  return (edge != edges.end() ? *edge : edges[0]).process;
}

}  // namespace rondo
