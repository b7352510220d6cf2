// A scenario's program file, loaded and run. There nobody else may come, so a missing member is a
// deadlock, and most mistakes must be found before anything runs.
#pragma once

#include "coverage.hpp"
#include "setting.hpp"

namespace rondo::stress {

/// Throws a Violation unless the verdict of the load, and then the result of the run, are the
/// evaluator's.
void check_as_program(const Scenario& scenario, const Setting& setting, Coverage& coverage);

/// As `check_as_program`, but over some processes that the seed picks, of which one may be lost.
void check_across_processes(const Scenario& scenario, const Setting& setting, std::uint64_t seed,
                            Coverage& coverage);

}  // namespace rondo::stress
