#include "ops/support.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/fail.hpp"
#include "ops/launch.hpp"

namespace rondo::ops {
namespace {

DTypes dtypes_where(bool (*is_wanted)(DType)) {
  DTypes dtypes;
  std::ranges::copy_if(all_dtypes, std::back_inserter(dtypes), is_wanted);
  return dtypes;
}

KernelFactory always(Kernel kernel) {
  return [kernel = std::move(kernel)](const Attributes&) { return kernel; };
}

}  // namespace

DTypes float_dtypes() { return dtypes_where(is_float); }
DTypes integer_dtypes() { return dtypes_where(is_integer); }
DTypes number_dtypes() {
  return dtypes_where([](DType dtype) { return dtype != DType::boolean; });
}
DTypes every_dtype() { return {all_dtypes.begin(), all_dtypes.end()}; }

AttributeSchema required(std::string name, AttributeKind kind) {
  return {.name = std::move(name), .kind = kind};
}

AttributeSchema omissible(std::string name, AttributeKind kind) {
  return {.name = std::move(name), .kind = kind, .is_optional = true};
}

AttributeSchema defaulted(std::string name, Attribute fallback) {
  const auto kind = static_cast<AttributeKind>(fallback.index());
  return {.name = std::move(name), .kind = kind, .fallback = std::move(fallback)};
}

AttributeSchema with_role(AttributeSchema schema, AttributeRole role) {
  schema.role = role;
  return schema;
}

AttributeSchema operand(std::string name, bool is_optional) {
  return with_role((is_optional ? omissible : required)(std::move(name), AttributeKind::integers),
                   AttributeRole::operand);
}

std::int64_t only_integer(const Attributes& attributes, std::string_view name) {
  const auto& list = attributes.get<Integers>(name);
  if (list.size() != 1) refuse("attribute \"{}\" has {} integers; give one", name, list.size());
  return list[0];
}

bool for_any_data(const Inference& /*node*/) { return true; }
bool for_integers(const Inference& node) { return is_integer(node.inputs[0].dtype); }

KernelEntry cpu_kernel(DTypes dtypes, KernelFactory make) {
  return {DeviceKind::cpu, std::move(dtypes), std::move(make)};
}

KernelEntry cpu_kernel(DTypes dtypes, Kernel kernel) {
  return cpu_kernel(std::move(dtypes), always(std::move(kernel)));
}

KernelEntry gpu_kernel(DTypes dtypes, KernelFactory make) {
  return {DeviceKind::gpu, std::move(dtypes), std::move(make)};
}

KernelEntry gpu_kernel(DTypes dtypes, Kernel kernel) {
  return gpu_kernel(std::move(dtypes), always(std::move(kernel)));
}

std::vector<KernelEntry> kernels_everywhere(const DTypes& dtypes, const KernelFactory& make) {
  return {cpu_kernel(dtypes, make), gpu_kernel(dtypes, make)};
}

std::vector<KernelEntry> kernels_everywhere(const DTypes& dtypes, const Kernel& kernel) {
  return {cpu_kernel(dtypes, kernel), gpu_kernel(dtypes, kernel)};
}

void shape_from_attribute(const Inference& node, std::span<TensorType> results) {
  results[0].shape = Shape(node.attributes.get<Integers>("shape"));
  for (const std::int64_t extent : results[0].shape) {
    if (extent < unknown_extent) {
      refuse("shape holds {}; an extent is 0 or more, or -1 for any", extent);
    }
  }
}

DTypes dtype_from_attribute(const Inference& node) { return {node.attributes.get<DType>("dtype")}; }

DTypes dtype_of_first(const Inference& node) { return {node.inputs[0].dtype}; }

double view_cost(const Inference& /*node*/, std::span<const TensorType> /*results*/) { return 20; }

double copy_cost(const Inference& node, std::span<const TensorType> results) {
  constexpr double nanoseconds_a_byte = 0.05;
  double bytes = 0;
  for (const TensorType& result : results) {
    bytes += static_cast<double>(result.shape.count() * width_of(result.dtype));
  }
  return view_cost(node, results) + nanoseconds_a_byte * bytes;
}

void fill_with_zeros(KernelContext& context, Tensor& tensor) {
  if (is_on_gpu(context)) return launch_zeros(context, tensor);
  std::byte* const out = tensor.mutable_data();
  context.shard(static_cast<std::int64_t>(tensor.bytes()), 0.02,
                [out](std::int64_t begin, std::int64_t end) {
                  std::fill(out + begin, out + end, std::byte{});
                });
}

Tensor& allocate_zeros(KernelContext& context, std::size_t index) {
  Tensor& result = context.allocate_result(index);
  fill_with_zeros(context, result);
  return result;
}

void set_integers(KernelContext& context, const std::int64_t* values) {
  Tensor& result = context.allocate_result(0);
  if (is_on_gpu(context)) {
    work::Listed listed;
    std::copy_n(values, result.count(), listed.values.begin());
    return launch_formula(context, listed, result);
  }
  std::copy_n(values, result.count(), mutable_data_of<std::int64_t>(result));
}

std::int64_t length_of(const TensorType& operand) noexcept {
  return operand.shape.is_known() ? operand.shape.count() : unknown_extent;
}

Shape shape_for(const TensorType& operand) {
  if (!operand.shape.is_known()) return Shape::unranked();
  Shape shape;
  while (std::cmp_less(shape.rank(), length_of(operand))) shape.push_back(unknown_extent);
  return shape;
}

Shape checked_extents(const Integers& extents) {
  for (const std::int64_t extent : extents) {
    if (extent < 0) refuse("attribute \"shape\" has the extent {}; each must be 0 or more", extent);
  }
  return Shape(extents);
}

std::size_t checked_axis(std::int64_t axis, const Shape& shape) {
  const auto rank = static_cast<std::int64_t>(shape.rank());
  if (rank == 0) refuse("a scalar has no axis {}; use Reshape to give it one", axis);
  if (axis < -rank || axis >= rank) {
    refuse("the shape {} has no axis {}; give one from {} to {}", to_string(shape), axis, -rank,
           rank - 1);
  }
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

void check_broadcasts(const TensorType& from, const TensorType& to) {
  bool fits = from.shape.rank() <= to.shape.rank();
  for (std::size_t back = 1; fits && back <= from.shape.rank(); ++back) {
    const std::int64_t extent = from.shape[from.shape.rank() - back];
    fits = extent == 1 || compatible({extent}, {to.shape[to.shape.rank() - back]});
  }
  if (!fits) refuse("{} does not broadcast to {}", to_string(from), to_string(to.shape));
}

AroundAxis around_axis(const Shape& shape, std::size_t axis) noexcept {
  AroundAxis parts{.extent = shape[axis]};
  for (std::size_t before = 0; before < axis; ++before) parts.outer *= shape[before];
  for (std::size_t after = axis + 1; after < shape.rank(); ++after) parts.inner *= shape[after];
  return parts;
}

}  // namespace rondo::ops
