// Reducing one axis of a tensor pairwise, which keeps a float sum accurate at any length.
#pragma once

#include <bitset>

#include "op/vector/loops.hpp"
#include "ops/support.hpp"
#include "rondo/kernel.hpp"

namespace rondo::ops {

/// Combines the elements of `input`, seen as `parts`, along the middle axis, which may not be
/// empty. The result has `outer * inner` elements of `dtype`, in which they are combined, and any
/// shape. It may share the input's. The order of combining depends only on `parts` and the dtypes.
Tensor fold_axis(KernelContext& context, const Tensor& input, AroundAxis parts,
                 Arithmetic operation, DType dtype);

using AxisSet = std::bitset<Shape::max_rank>;

/// The same along several axes, in the dtype in which sums accumulate. `input` may not be empty.
Tensor fold_axes(KernelContext& context, const Tensor& input, AxisSet reduced,
                 Arithmetic operation);

}  // namespace rondo::ops
