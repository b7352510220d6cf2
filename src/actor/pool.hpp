// The one pool on which all of a runtime's work runs: a TBB arena, which has threads of its own and
// which a waiting caller joins.
#pragma once

#include <cstddef>
#include <memory>

#include "actor/scheduler.hpp"

namespace rondo {

/// The threads that a pool asked for `wanted` gets: no more than TBB allows the process, and for
/// 0, one for each core that the process may use. Throws `failed_precondition` in a child that was
/// forked while a pool was at work.
std::size_t pool_threads(std::size_t wanted);

/// At most `threads`, a number from `pool_threads`, run tasks at once, and always in the default
/// floating-point mode. With two or more, one of the places is kept for a caller that waits. A task
/// may be spawned again before it has run. Throws `resource_exhausted` if a thread cannot start.
std::shared_ptr<Scheduler> make_pool(std::size_t threads);

}  // namespace rondo
