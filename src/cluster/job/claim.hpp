// Keeping the children of a job's process, which inherit its variables, from taking its place.
#pragma once

#include "cluster/job/environment.hpp"

namespace rondo {

/// The place is this process's until it ends, and no child's. Gives false if another process on
/// this host has it. The launch must give this process's number.
[[nodiscard]] bool claim_place(const LaunchedJob& launch);

}  // namespace rondo
