// Choosing the network interface. Left to itself, UCX listens on all of them, and may pick one that
// leads nowhere, such as the bridge of a host's containers.
#pragma once

#include <string>

#include "cluster/peers.hpp"

namespace rondo::ucx {

/// A value for UCX_NET_DEVICES: the user's, or else the best interface for TCP and every InfiniBand
/// or RoCE port. The best one shares a subnet with the most peers, and is the fastest of those.
/// Where none does, it has the default route. The peers make this call too.
std::string choose_devices(const Peers& peers);

}  // namespace rondo::ucx
