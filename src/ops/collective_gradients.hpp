// The gradient rules of the collectives. The loss is the sum of the members' losses, so an input's
// gradient sums those of all the results that the input reached.
#pragma once

#include "rondo/gradient.hpp"

namespace rondo::ops {

void all_reduce_gradient(GradientContext& node);
void broadcast_gradient(GradientContext& node);
void all_gather_gradient(GradientContext& node);
void reduce_scatter_gradient(GradientContext& node);
void all_to_all_gradient(GradientContext& node);
void shift_gradient(GradientContext& node);

}  // namespace rondo::ops
