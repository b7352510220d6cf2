// A real program on real runtimes, which lose processes and gain some, and go on in a new `World`
// for each view. It must end with the bits of an undisturbed run, or say which variable is lost.
#pragma once

#include <cstdint>
#include <functional>

#include "coverage.hpp"
#include "healing/healing_programs.hpp"

namespace rondo {
struct RunMemory;
}

namespace rondo::stress {

/// For tests, which plant faults with it. It is shown each survivor's memory between two views.
using MemoryTampering = std::function<void(RunMemory&)>;

/// Throws a Violation, which tells the scenario's events.
void check_healing(const HealingPrograms& programs, std::uint64_t seed, Coverage& coverage,
                   const MemoryTampering& tamper = {});

}  // namespace rondo::stress
