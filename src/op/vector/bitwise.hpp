// The loops of the bitwise reductions, under the rules of loops.hpp.
#pragma once

#include "rondo/collective.hpp"
#include "rondo/op.hpp"

namespace rondo {

/// `reduce` must be `bit_and`, `bit_or` or `bit_xor`.
BinaryLoop bitwise_loop(Reduce reduce, DType dtype);

}  // namespace rondo
