// Connecting the processes of a job that meet through a store.
#pragma once

#include <memory>
#include <optional>

#include "cluster/membership/job_member.hpp"
#include "cluster/network.hpp"
#include "rondo/store.hpp"

namespace rondo {

struct Joined {
  /// Null for a job of one process.
  std::unique_ptr<Network> network{};
  /// Set if several processes have met through a store.
  std::optional<JobMember> member{};
};

/// Every process calls it, and may be `seconds` late. Those of one host share memory, and the rest
/// are reached through UCX. It throws a loss if a process does not come, or cannot be reached.
Joined join_job(Membership membership, double seconds);

}  // namespace rondo
