// Makes a failing scenario small enough to read.
#pragma once

#include "rondo/function_ref.hpp"
#include "scenario.hpp"

namespace rondo::stress {

/// Takes away actions, keys, nodes, waits and rows for as long as `fails` still holds of the rest.
Scenario shrink(Scenario scenario, FunctionRef<bool(const Scenario&)> fails);

}  // namespace rondo::stress
