// The cores that the process may really use. Nothing is remembered, since its limits can change.
#pragma once

#include <cstddef>
#include <string>

#include "actor/core_set.hpp"

namespace rondo {

/// The cores of the main thread, since a host may start a runtime from a thread that it has pinned.
/// If OpenMP has pinned the main thread, those that it had before.
CoreSet process_cores();

/// The number of the process's cores, or its cgroup's quota if that is less. At least one. Paths
/// are taken below `root`.
std::size_t usable_cores(const std::string& root = {});

}  // namespace rondo
