// Leaving the other processes when the host exits with a runtime still alive.
#pragma once

#include <memory>

#include "cluster/assembly.hpp"

namespace rondo {

/// Call it after joining the launcher, so that the assembly closes before MPI ends. The others
/// would otherwise wait out `peer_timeout`, and then take this process for lost. Safe from any
/// thread.
void close_at_exit(std::weak_ptr<Assembly> assembly);

}  // namespace rondo
