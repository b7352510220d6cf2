// Hosts in several processes that make eager calls from several threads, and make mistakes: they
// swap calls, catch errors and skip the rest of a round, forget to name a thread, and write to what
// they have fed or fetched. Every number tells its process, thread, round and call, so any sum that
// succeeds can be checked, and those that no mistake touches must succeed.
#pragma once

#include <cstdint>

#include "coverage.hpp"
#include "setting.hpp"

namespace rondo::stress {

/// Throws a Violation.
void check_threaded_hosts(const Setting& setting, std::uint64_t seed, Coverage& coverage);

}  // namespace rondo::stress
