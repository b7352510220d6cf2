// Attention and its gradient in terms of other ops, which form all the scores. They serve f64, and
// give second derivatives.
#pragma once

#include <vector>

#include "rondo/decomposition.hpp"

namespace rondo::ops {

std::vector<ValueRef> decompose_attention(Decomposition& node);
std::vector<ValueRef> decompose_attention_grad(Decomposition& node);

}  // namespace rondo::ops
