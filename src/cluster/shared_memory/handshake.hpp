// How the processes of one host hand each other their shared memory. While it joins, each listens
// on an abstract Unix socket, which is in no folder and which no other host can reach. It lets in
// only a process of the same user that presents the job's secret, and closes the socket afterwards.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cluster/peers.hpp"
#include "cluster/shared_memory/exit_watch.hpp"
#include "core/descriptor.hpp"

namespace rondo {

/// What a peer has handed over.
struct Handover {
  Descriptor memory;
  /// An eventfd that wakes the peer.
  Descriptor doorbell;
  /// Where its queue to this process starts, in its memory.
  std::uint64_t queue = 0;
};

/// `memory`, `doorbell` and `queues` are what this process hands over. `queues` and the result are
/// in the order of `peers.reached`. It adds each peer to `exits`, by its process's number.
std::vector<Handover> shake_hands(const Peers& peers, int memory, int doorbell,
                                  std::span<const std::uint64_t> queues, ExitWatch& exits);

}  // namespace rondo
