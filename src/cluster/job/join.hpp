// Connecting the processes of a job that meet through a store.
#pragma once

#include <memory>

#include "cluster/network.hpp"
#include "rondo/store.hpp"

namespace rondo {

/// Every process calls it, and may be `seconds` late. Those of one host share memory, and the rest
/// are reached through UCX. Gives null for a job of one process.
std::unique_ptr<Network> join_job(Membership membership, double seconds);

}  // namespace rondo
