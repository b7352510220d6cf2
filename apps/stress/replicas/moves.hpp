// The order in which the members of a step act.
#pragma once

#include "random.hpp"
#include "replicas/plot.hpp"

namespace rondo::stress {

/// Gives the step, which has its collectives and its fault, its moves. A member waits for a call
/// only when all that it needs has been started, so any deadlock is one that the fault asks for.
void choose_moves(Step& step, Random& random, bool is_threaded);

}  // namespace rondo::stress
