// Adding a Loop, for the ops that repeat a step.
#pragma once

#include "onnx/term.hpp"
#include "rondo/function_ref.hpp"

namespace rondo::importing {

/// From a row of each sequence and the states, to the next states and then the rows to stack. It
/// may read terms from outside the body, and may be called several times.
using ScanStep = FunctionRef<Terms(Draft& body, const Terms& rows, const Terms& states)>;

/// Goes along the first axis of the sequences, of which there is at least one. Gives the last
/// states, and then the stacked rows.
Terms scan(const Terms& sequences, const Terms& states, ScanStep step);

/// `x` with its first axis in the opposite order.
Term reversed(const Term& x);

}  // namespace rondo::importing
