// What the rules of If and Loop know of the types that a body takes and gives. Each `name` is that
// of the attribute which holds the body, for messages.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "rondo/graph.hpp"

namespace rondo::ops {

/// The inputs' types, as the body declares them.
std::vector<TensorType> input_types(const Graph& body);
std::vector<TensorType> output_types(const Graph& body);

/// The types of its outputs, where its Inputs also fit `given`. Throws if it would then fail for
/// certain.
std::vector<TensorType> output_types(const Graph& body, std::span<const TensorType> given);

/// Throws unless the body has one Input for each of `given`, with that dtype.
void check_input_dtypes(const Graph& body, std::string_view name,
                        std::span<const TensorType> given);
/// Throws if one of `given`, which have passed the check above, cannot have its Input's shape.
void check_input_shapes(const Graph& body, std::string_view name,
                        std::span<const TensorType> given);

/// Throws unless the type could be that of one element of that dtype. `role` starts the message.
void check_one_element(const TensorType& type, DType dtype, std::string_view role);

/// All that is known of a shape which is one or the other.
Shape either_shape(const Shape& one, const Shape& other);
/// The shape of any number of tensors of the shape `row`, along a new first axis.
Shape stacked_shape(const Shape& row);

}  // namespace rondo::ops
