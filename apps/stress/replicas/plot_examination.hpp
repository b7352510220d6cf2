// A plot is played on a runtime of its own and checked, and shrunk if that fails.
#pragma once

#include "examination.hpp"
#include "replicas/plot.hpp"

namespace rondo::stress {

/// A plot that has threads needs a mode that has them too.
std::optional<Violation> examine(const Plot& plot, std::uint64_t seed, const Mode& mode,
                                 Coverage& coverage);

/// Takes away steps, collectives and pauses for as long as `still_fails` holds of what is left.
Plot shrink(Plot plot, FunctionRef<bool(const Plot&)> still_fails);

/// Shrinks it, keeping to the kind of the violation. The mode must replay exactly.
void minimise(Plot& plot, Violation& violation, std::uint64_t seed, const Mode& mode);

}  // namespace rondo::stress
