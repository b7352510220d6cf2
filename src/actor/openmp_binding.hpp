// Undoing OpenMP's hold on the process. oneDNN brings in OpenMP's library, which under
// OMP_PROC_BIND, OMP_PLACES or GOMP_CPU_AFFINITY pins the thread that loads it, and so every thread
// that starts later, to one place. As Rondo loads, it frees that thread again, unless the host uses
// OpenMP itself and so has asked for it.
#pragma once

#include <optional>

#include "actor/core_set.hpp"

namespace rondo {

struct OpenMpBinding {
  CoreSet bound;
  CoreSet before;
};

/// Empty unless OpenMP has pinned a thread of a host that uses it.
const std::optional<OpenMpBinding>& openmp_binding();

}  // namespace rondo
