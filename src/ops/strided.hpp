// Copying elements that lie at regular strides, which is all that most layout ops do.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "rondo/kernel.hpp"

namespace rondo::ops {

/// For each axis, the elements from one index to the next. One may be zero or negative.
using Strides = std::array<std::int64_t, Shape::max_rank>;

/// The strides of a contiguous tensor.
Strides strides_of(const Shape& shape) noexcept;

/// Copies a block of `shape`, whose elements have `width` bytes, on the context's device.
void copy_strided(KernelContext& context, const Shape& shape, std::int64_t width,
                  const std::byte* from, const Strides& from_strides, std::byte* to,
                  const Strides& to_strides);

/// A copy of a tensor in the host's memory whose first axis is the one that varies fastest.
Tensor to_row_major(const Tensor& columns);

/// The block of `shape` that starts at element `offset` of `source`: a view if it is contiguous
/// there, or else a copy.
Tensor strided_part(KernelContext& context, const Tensor& source, std::int64_t offset,
                    const Shape& shape, const Strides& strides);

/// `source` broadcast to `shape`: a view if that repeats no element, or else a copy.
Tensor expanded(KernelContext& context, const Tensor& source, const Shape& shape);

/// Kernels that give their first input, reshaped or broadcast to the shape that the rules gave.
void reshape_to_result(KernelContext& context);
void expand_to_result(KernelContext& context);

}  // namespace rondo::ops
