// What is shared by the ops that pick a part of their input, and those that put such a part back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "ops/sharding/rules.hpp"
#include "ops/strided.hpp"
#include "rondo/op.hpp"

namespace rondo::ops {

/// `axis`, which is 0 by default.
AttributeSchema axis_attribute();
/// The attribute `axis`, as an index into the first input's shape.
std::size_t axis_of(const Inference& node);

/// Gives zeros, with the first input as the part at `offset` and `strides`.
void set_among_zeros(KernelContext& context, std::int64_t offset, const Strides& strides);

/// The op for the gradient of `picking`, whose name ends in "Grad". Its inputs are the gradient of
/// that op's result, and then that op's own inputs, of which the first gives only its shape.
/// `filler` names the attribute, if any, whose value stands where `picking` picks nothing.
OpDefinition putting_back(const OpDefinition& picking, std::string summary,
                          const KernelFactory& kernel, std::string_view filler = {});

/// Adds `picking`, and the op for its gradient.
void add_picking(OpRegistry& registry, OpDefinition picking, std::string back_summary,
                 const KernelFactory& back_kernel, ShardingRule back_sharding = {},
                 std::string_view filler = {});

}  // namespace rondo::ops
