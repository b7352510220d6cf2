// What the definitions of the built-in ops share: lists of dtypes, schemas, axes and broadcasting.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "op/hooks.hpp"
#include "op/rules.hpp"

namespace rondo::ops {

using DTypes = std::vector<DType>;

DTypes float_dtypes();
DTypes integer_dtypes();
/// All but bool.
DTypes number_dtypes();
DTypes every_dtype();

AttributeSchema required(std::string name, AttributeKind kind);
/// One that a node may leave out, and that then has no value.
AttributeSchema omissible(std::string name, AttributeKind kind);
/// The attribute's kind is that of `fallback`.
AttributeSchema defaulted(std::string name, Attribute fallback);

AttributeSchema with_role(AttributeSchema schema, AttributeRole role);
/// A list of integers that may come from a tensor.
AttributeSchema operand(std::string name, bool is_optional = false);
/// The value of such a list that must have one entry. Throws `invalid_argument` if it has not.
std::int64_t only_integer(const Attributes& attributes, std::string_view name);

/// For `OpDefinition::may_fail`.
bool for_any_data(const Inference& node);
bool for_integers(const Inference& node);

/// A kernel that is made from a node's attributes.
KernelEntry cpu_kernel(DTypes dtypes, KernelFactory make);
/// A kernel that needs no attribute.
KernelEntry cpu_kernel(DTypes dtypes, Kernel kernel);
KernelEntry gpu_kernel(DTypes dtypes, KernelFactory make);
KernelEntry gpu_kernel(DTypes dtypes, Kernel kernel);

/// One kernel for every kind of device. It only makes views, or asks `is_on_gpu` before it touches
/// an element, as the helpers that take a context do.
std::vector<KernelEntry> kernels_everywhere(const DTypes& dtypes, const KernelFactory& make);
std::vector<KernelEntry> kernels_everywhere(const DTypes& dtypes, const Kernel& kernel);

/// A dtype rule for one result whose dtype is the node's attribute `dtype`.
DTypes dtype_from_attribute(const Inference& node);
/// A dtype rule for one result with the first input's dtype, whatever the others have.
DTypes dtype_of_first(const Inference& node);
/// A shape rule for one result whose shape is the attribute `shape`, where -1 is any extent.
void shape_from_attribute(const Inference& node, std::span<TensorType> results);

/// The cost of an op that only shares an input's elements, and of one that copies as many as its
/// results hold, however large its inputs are.
double view_cost(const Inference& node, std::span<const TensorType> results);
double copy_cost(const Inference& node, std::span<const TensorType> results);

void fill_with_zeros(KernelContext& context, Tensor& tensor);
/// Gives result `index`, with every element zero.
Tensor& allocate_zeros(KernelContext& context, std::size_t index);

/// Gives the first result, of i64, as many of `values` as it holds: at most a shape's extents.
void set_integers(KernelContext& context, const std::int64_t* values);

/// The length of the list which an operand stands for, as far as it is known.
std::int64_t length_of(const TensorType& operand) noexcept;
/// A shape with as many axes as that list has integers, and no extent known.
Shape shape_for(const TensorType& operand);

/// The attribute `shape` as a Shape. Throws `invalid_argument` for a negative extent.
Shape checked_extents(const Integers& extents);

/// `axis` as an index into `shape`; a negative one counts from the end. Throws `invalid_argument`
/// if there is no such axis.
std::size_t checked_axis(std::int64_t axis, const Shape& shape);

/// Throws `invalid_argument` if `from` is certain not to broadcast to the shape of `to`.
void check_broadcasts(const TensorType& from, const TensorType& to);

/// A known shape seen as three axes: all those before one axis, that axis, and all those after it.
struct AroundAxis {
  std::int64_t outer = 1;
  std::int64_t extent = 1;
  std::int64_t inner = 1;
};
AroundAxis around_axis(const Shape& shape, std::size_t axis) noexcept;

/// The elements of a tensor whose dtype the kernel knows already.
template <class T>
const T* data_of(const Tensor& tensor) noexcept {
  return reinterpret_cast<const T*>(tensor.data());
}
template <class T>
T* mutable_data_of(Tensor& tensor) noexcept {
  return reinterpret_cast<T*>(tensor.mutable_data());
}

/// Bytes an element, signed as counts and offsets are.
constexpr std::int64_t width_of(DType dtype) noexcept {
  return static_cast<std::int64_t>(size_of(dtype));
}

}  // namespace rondo::ops
