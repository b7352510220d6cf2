// A scheduler of one thread and a virtual clock, in which a seed makes every choice.
#pragma once

#include <cstdint>
#include <memory>

#include "actor/scheduler.hpp"

namespace rondo::stress {

/// Tasks run only while its one thread waits. A wait that nothing ends, or that lasts ten virtual
/// seconds, returns with its future unsettled.
std::shared_ptr<Scheduler> make_simulator(std::uint64_t seed);

}  // namespace rondo::stress
