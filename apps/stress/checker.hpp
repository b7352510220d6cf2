// Holds the outcome of every run against the evaluator.
#pragma once

#include "coverage.hpp"
#include "ledger.hpp"

namespace rondo::stress {

/// Every run must have an outcome. Throws a Violation unless each success has exactly the right
/// values, and each failure has a cause of the run's own, or that of a run that it meets.
void check_outcomes(const Ledger& ledger, Coverage& coverage);

}  // namespace rondo::stress
