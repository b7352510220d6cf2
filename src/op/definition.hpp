// Checking an op's definition itself, so that its author hears of a mistake before its users do.
#pragma once

#include "rondo/op.hpp"

namespace rondo {

/// Throws `invalid_argument`, with the op's name, unless nodes of it can be built, run and saved.
void check_definition(const OpDefinition& op);

}  // namespace rondo
