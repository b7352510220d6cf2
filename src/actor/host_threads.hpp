// Telling the host's threads from Rondo's own.
#pragma once

#include <sys/types.h>

#include <vector>

namespace rondo {

/// The ids of this process's threads that are running and are not Rondo's.
std::vector<pid_t> host_threads();

}  // namespace rondo
