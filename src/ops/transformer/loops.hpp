// The vector loops of a transformer's layers on a CPU. They add in an order that depends on the
// instruction set and on the extents, and never on threads.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/work/weights.hpp"

namespace rondo::ops {

using work::Weights;

/// Sets `out`, which is dense, to the weights in f32.
void widen_weights(const Weights& weights, float* out);

/// The floats of scratch memory that `multiply_by_weights` needs.
std::int64_t scratch_to_multiply(std::int64_t rows, const Weights& weights) noexcept;

/// Sets element (i, j) of `out` to the dot product of row i of `in`, which is dense, and row j of
/// the weights. A few rows share one pass over the weights as they lie; more take a matrix product.
void multiply_by_weights(const float* in, std::int64_t rows, const Weights& weights, float* out,
                         std::int64_t out_stride, float* scratch);

/// Gives that many blocks their codes, of i8 or u8, and their scales, as `Quantize` does.
void quantize_blocks(const float* in, std::int64_t blocks, DType dtype, std::byte* codes,
                     F16* scales);

/// Raises `greatest` to the greatest of the scores, replaces each by the exponential of its
/// distance below that, and gives their sum. A NaN shows in the sum.
float exponentiate(float* scores, std::int64_t count, float& greatest);

/// Divides the weights by `total`, their sum, unless that is 0. Turns `slopes` from the gradient by
/// those quotients into that by the scores which were exponentiated.
void softmax_gradient(float* weights, float total, float* slopes, std::int64_t count);

}  // namespace rondo::ops
