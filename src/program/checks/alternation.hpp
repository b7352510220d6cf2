// Which strands of a `together` must start their runs in a fixed order.
//
// Runs take turns at a replicated variable in the order in which they start. That order must be the
// same in every process, and must not put a run ahead of one whose value it waits for. So strands
// that share such a variable *alternate*: each starts one run, and then the next strand does.
#pragma once

#include <cstddef>
#include <vector>

#include "program/checks/key_balance.hpp"
#include "program/definition.hpp"

namespace rondo {

/// The strands that alternate, in their order. `balance` is that at the entry's start. Throws
/// `invalid_argument` if they must, but keys make them run at different rates.
std::vector<std::size_t> plan_alternation(const ProgramDefinition& program, const RunEntry& entry,
                                          const KeyBalance& balance, bool has_other_processes);

}  // namespace rondo
