// The calls of a tape that lie between the values to vary and a loss.
#pragma once

#include <cstddef>
#include <set>
#include <span>

#include "runtime/eager/tape_history.hpp"

namespace rondo {

struct TapePaths {
  /// Each is a call that the tape recorded.
  std::set<std::size_t> steps;
  /// The versions of the values to vary that are variables'.
  std::set<VariableVersion> versions;
};

/// The history must watch `by`. It takes time for the calls that lead to the loss and come after
/// the first of `by`. Throws if a path leads through an unrecorded call or a change of a variable.
TapePaths find_paths(const TapeHistory& history, const ValueRef& loss, std::span<const ValueRef> by,
                     const SourceLine& source);

}  // namespace rondo
