// Finding out whether a runtime has peers, and what they must have in common.
#pragma once

#include <string>

#include "cluster/job/join.hpp"
#include "rondo/runtime.hpp"

namespace rondo {

/// Empty, with no module loaded, unless the host has given a communicator or a membership, or a
/// launcher has started this process among others. Throws for a launcher that cannot be joined.
Joined join_network(const RuntimeOptions& options);

/// The version, and the identity that the linker gave this very build.
std::string build_name();

}  // namespace rondo
