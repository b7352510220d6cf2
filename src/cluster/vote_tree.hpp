// The edges along which a topic's votes travel. They are a pure function of its list of processes.
//
// The list is cut into *blocks*, whose size is the least power of the radix that leaves at most
// `top` of them. A block's first process is its root, and the roots are each other's *peers*.
// Within a block, a process's *parent* is found by clearing the lowest digit of its place that is
// not zero. So each process is followed in the list by all those that are below it.
//
// With L digits and T blocks, votes go up, across and down in 2L + 1 rounds, and no process sends
// more than (radix - 1)L + T - 1 messages. Up to `top` processes, L is 0: each tells each directly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cluster/spread.hpp"

namespace rondo {

/// `radix` and `top` are at least 2. The defaults are the widest that keep P processes within 2
/// log2 P messages each. Tests shrink them, so that few processes make a deep tree.
struct VoteFanout {
  std::size_t radix = 4;
  std::size_t top = 6;
};

/// An edge carries one message of votes each way.
struct VoteEdge {
  enum class Role : std::uint8_t { parent, peer, child };

  Role role = Role::peer;
  std::uint32_t process = 0;
  /// For a peer or a child: the last process that is below it, or else itself.
  std::uint32_t last = 0;
  bool has_heard = false;
  bool has_told = false;
};

/// Replaces `edges` with those of one of the processes: first to its parent or its peers, and then
/// to its children, from the last to the first.
void find_vote_edges(const Processes& processes, std::uint32_t process, VoteFanout fanout,
                     std::vector<VoteEdge>& edges);

/// The neighbour through which one process reaches another.
[[nodiscard]] std::uint32_t next_hop(const Processes& processes, std::uint32_t from,
                                     std::uint32_t to, VoteFanout fanout);

}  // namespace rondo
