// A scheduler of one thread and a virtual clock, in which a seed makes every choice.
#pragma once

#include <cstdint>
#include <memory>

#include "actor/scheduler.hpp"

namespace rondo::stress {

/// Who starts the runs. The runtime holds a lock while it starts one, so where callbacks do, the
/// one thread must not run a task in the middle of other work.
enum class Submitters : std::uint8_t { host, callbacks };

/// Tasks run while its one thread waits, and sometimes inside a call of the scheduler, as they
/// would on another thread. A wait that nothing ends, or that lasts ten virtual seconds, returns
/// with its future unsettled.
std::shared_ptr<Scheduler> make_simulator(std::uint64_t seed, Submitters submitters);
/// A simulator whose tasks take no time, so that only timers move its clock.
std::shared_ptr<Scheduler> make_instant_simulator(std::uint64_t seed);

}  // namespace rondo::stress
