// Finding out whether a runtime has peers, and what they must have in common.
#pragma once

#include <memory>
#include <string>

#include "cluster/network.hpp"
#include "rondo/runtime.hpp"

namespace rondo {

/// Null, with no module loaded, unless the host has given a communicator or a membership, or a
/// launcher has started this process among others. Throws for a launcher that cannot be joined.
std::unique_ptr<Network> join_network(const RuntimeOptions& options);

/// The version, and the identity that the linker gave this very build.
std::string build_name();

}  // namespace rondo
