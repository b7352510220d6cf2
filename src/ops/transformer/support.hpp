// What the ops of a transformer's layers share.
#pragma once

#include <cstdint>

#include "ops/scratch.hpp"
#include "ops/support.hpp"
#include "ops/transformer/loops.hpp"

namespace rondo::ops {

/// The floats that have kernels here. f64 is left to the decompositions.
inline DTypes narrow_floats() { return {DType::f16, DType::bf16, DType::f32}; }

inline std::int64_t last_extent(const Shape& shape) noexcept { return shape[shape.rank() - 1]; }

/// The product of all the extents but the last `skipped`.
inline std::int64_t leading_count(const Shape& shape, std::size_t skipped = 1) noexcept {
  return Shape(std::span(shape.begin(), shape.rank() - skipped)).count();
}

/// Checks the results of `Quantize`, and gives the shape that they stand for.
Shape dequantized_shape(const TensorType& codes, const TensorType& scales);
Weights quantized_weights(const Tensor& codes, const Tensor& scales);

/// The weights in a float dtype, on the context's device, with two axes.
Tensor widened_weights(KernelContext& context, const Weights& weights, DType dtype);

}  // namespace rondo::ops
