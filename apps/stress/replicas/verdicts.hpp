// How the calls of a step may end, given its fault.
#pragma once

#include "coverage.hpp"
#include "replicas/performance.hpp"

namespace rondo::stress {

/// Throws a Violation for a wrong result, an error that was not injected, a success that cannot be,
/// or members that disagree on whether a collective succeeded.
void judge(const Performance& performance, Coverage& coverage);

}  // namespace rondo::stress
