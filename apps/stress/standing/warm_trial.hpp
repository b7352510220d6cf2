// Plays a scenario for standing channels, with a thread for each member, and checks every outcome.
#pragma once

#include <cstdint>
#include <memory>

#include "actor/scheduler.hpp"
#include "collective/arrangement.hpp"
#include "coverage.hpp"

namespace rondo::stress {

/// The scheduler must be a real pool, since members meet on a board only if they run at once.
/// Throws a Violation.
void check_standing_channels(std::shared_ptr<Scheduler> scheduler, std::uint64_t seed,
                             Coverage& coverage, CollectiveTuning tuning = {});

}  // namespace rondo::stress
