// One network made of two, for a job that has processes both on one host and on several.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "cluster/network.hpp"

namespace rondo {

struct Routes {
  /// The processes' hosts, as `Network::hosts` gives them.
  std::vector<std::uint32_t> hosts;
  /// This network carries to the processes of this host, and is null if there is no other.
  std::unique_ptr<Network> local;
  /// This network carries to the processes of other hosts.
  std::unique_ptr<Network> remote;
  /// What every transport of the job allows, in whichever process.
  std::uint32_t tag_count = 0;
  std::size_t chunk_bytes = 0;
};

std::unique_ptr<Network> route_network(Routes routes);

}  // namespace rondo
