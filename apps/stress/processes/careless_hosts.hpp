// Hosts in several processes that use a buffer again as soon as its future settles, make mistakes
// and go on after the error, and stall and wake in the middle of a transfer.
#pragma once

#include <cstdint>

#include "coverage.hpp"
#include "setting.hpp"

namespace rondo::stress {

/// Throws a Violation.
void check_careless_hosts(const Setting& setting, std::uint64_t seed, Coverage& coverage);

}  // namespace rondo::stress
