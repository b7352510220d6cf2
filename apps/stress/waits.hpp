// Which runs can end, which must, and which are in a deadlock, judged from their waits alone.
// Each answer holds for every order of delivery.
#pragma once

#include <optional>
#include <vector>

#include "ledger.hpp"

namespace rondo::stress {

/// A run that has no outcome yet, but is bound to get one without more from the host.
std::optional<std::size_t> overdue_run(const Ledger& ledger);

/// By run: whether a cycle of waits would hold it for ever if nothing failed.
std::vector<bool> runs_held_by_cycles(const Ledger& ledger);

/// By run: whether its waits can all end, given which runs have failed.
std::vector<bool> runs_that_can_end(const Ledger& ledger);

}  // namespace rondo::stress
