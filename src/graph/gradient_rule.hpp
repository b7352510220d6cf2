// Calling the gradient rule of one node's op.
#pragma once

#include <cstddef>

#include "graph/gradient_activity.hpp"
#include "graph/gradient_sums.hpp"

namespace rondo {

/// Turns the gradients of the node's results, which must have all their terms, into terms of its
/// active inputs' gradients. Does nothing if there are none of either. An Error names the node.
void apply_gradient_rule(std::size_t node, const Activity& activity, GradientSums& sums);

}  // namespace rondo
