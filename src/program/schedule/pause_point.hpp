// Finding where the strands of a `together` can all pause. A strand must go on for as long as
// another's run waits for it: for a value, for room to send one, at a collective, or for its turn
// to start.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "program/checks/key_balance.hpp"
#include "program/schedule/strand_runner.hpp"

namespace rondo {

/// By strand.
using RunCounts = std::vector<std::int64_t>;

/// The least counts, from `started` up, at which no run waits for one that is past them. `from` and
/// `balance` are of one earlier moment at which no run was in flight. Strands that would deadlock
/// may have no such point, and then get counts that they never reach.
RunCounts find_pause_point(const ProgramDefinition& program, const RunEntry& entry,
                           std::span<const StrandPosition> from, const KeyBalance& balance,
                           std::span<const std::size_t> alternation, RunCounts started);

}  // namespace rondo
