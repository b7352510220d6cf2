// The windows of `Network::window_of`, under MPI. MPI's own shared windows will not do: making and
// freeing one waits for every process without a limit, and they lie in /dev/shm, which may be full.
//
// Each process makes a file in memory, with no name, and the others of its host open that through
// /proc, which the system allows only to the same user. It goes with the last process that maps it.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "mpi/start.hpp"

namespace rondo::mpi {

struct Unmap {
  void operator()(std::byte* window) const noexcept;
};
using Window = std::unique_ptr<std::byte, Unmap>;

/// All the processes call it. Gives the windows by process, with null for those of other hosts.
/// All are null if this process is alone on its host, or if one there cannot map them all.
[[nodiscard]] std::vector<Window> share_windows(const Start& start);

}  // namespace rondo::mpi
