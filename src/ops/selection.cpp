// Ops that pick parts of their input, and the ops for their gradients, which put such parts back.
#include <fmt/ranges.h>

#include <algorithm>
#include <bitset>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/fail.hpp"
#include "core/split.hpp"
#include "op/vector/loops.hpp"
#include "ops/convert.hpp"
#include "ops/derivative.hpp"
#include "ops/families.hpp"
#include "ops/strided.hpp"
#include "ops/support.hpp"

namespace rondo::ops {
namespace {

std::size_t axis_of(const Inference& node) {
  return checked_axis(node.attributes.get<std::int64_t>("axis"), node.inputs[0].shape);
}

// Gives, as result `index`, the part of the input that starts at `begin` along `axis`.
void set_part(KernelContext& context, std::size_t index, std::size_t axis, std::int64_t begin) {
  const Tensor& input = context.input(0);
  const Strides strides = strides_of(input.shape());
  context.set_result(index, strided_part(context, input, begin * strides[axis],
                                         context.result_type(index).shape, strides));
}

// Gives zeros, with the first input as the part at `offset` and `strides`.
void set_among_zeros(KernelContext& context, std::int64_t offset, const Strides& strides) {
  const Tensor& part = context.input(0);
  Tensor& result = allocate_zeros(context, 0);
  if (part.count() == 0) return;
  const std::int64_t width = width_of(part.dtype());
  copy_strided(context, part.shape(), width, part.data(), strides_of(part.shape()),
               result.mutable_data() + offset * width, strides);
}

// The op for the gradient of `picking`. Its inputs are that op's result's gradient, and then that
// op's own inputs, of which the first gives only its shape.
OpDefinition putting_back(const OpDefinition& picking, std::string summary, KernelFactory kernel) {
  const auto own_node = [](const Inference& node) {
    return Inference{node.attributes, node.inputs.subspan(1), node.rank, node.ranks};
  };
  OpDefinition op{.name = picking.name + "Grad",
                  .summary = std::move(summary),
                  .min_inputs = picking.min_inputs + 1,
                  .max_inputs = picking.max_inputs + 1,
                  .attributes = picking.attributes,
                  .kernels = {cpu_kernel(float_dtypes(), std::move(kernel))},
                  .needs_group = picking.needs_group};
  op.dtype_rule = [own_node, check = picking.dtype_rule](const Inference& node) {
    if (check) check(own_node(node));
    return dtype_of_first(node);
  };
  op.shape_rule = [own_node, rule = picking.shape_rule](const Inference& node,
                                                        std::span<TensorType> results) {
    TensorType part;
    rule(own_node(node), {&part, 1});
    if (!compatible(part.shape, node.inputs[0].shape)) {
      refuse("its first input is {}, but must have the shape {} of the part that is picked from {}",
             to_string(node.inputs[0]), to_string(part.shape), to_string(node.inputs[1]));
    }
    results[0].shape = node.inputs[1].shape;
  };
  op.gradient = [name = picking.name](GradientContext& node) {
    std::vector<ValueRef> inputs{node.gradient()};
    if (node.input_count() > 2) inputs.push_back(node.input(2));
    node.give(0, node.add(name, std::move(inputs), node.attributes()));
  };
  return op;
}

void add_picking(OpRegistry& registry, OpDefinition picking, std::string back_summary,
                 KernelFactory back_kernel) {
  OpDefinition back = putting_back(picking, std::move(back_summary), std::move(back_kernel));
  picking.gradient = [name = back.name](GradientContext& node) {
    std::vector<ValueRef> inputs{node.gradient(), node.input(0)};
    if (node.input_count() > 1) inputs.push_back(node.input(1));
    node.give(0, node.add(name, std::move(inputs), node.attributes()));
  };
  registry.add(std::move(picking));
  registry.add(std::move(back));
}

DTypes split_dtypes(const Inference& node) {
  const auto& lengths = node.attributes.get<Integers>("split");
  if (lengths.empty() || std::ranges::min(lengths) < 0) {
    refuse("attribute \"split\" is [{}], but must give each result a length of 0 or more",
           fmt::join(lengths, ","));
  }
  DTypes dtypes(lengths.size(), node.inputs[0].dtype);
  return dtypes;
}

void split_shapes(const Inference& node, std::span<TensorType> results) {
  const Shape& input = node.inputs[0].shape;
  const std::size_t axis = axis_of(node);
  const auto& lengths = node.attributes.get<Integers>("split");
  std::int64_t total = 0;
  bool overflows = false;
  for (std::size_t index = 0; index < lengths.size(); ++index) {
    overflows |= __builtin_add_overflow(total, lengths[index], &total);
    results[index].shape = input;
    results[index].shape[axis] = lengths[index];
  }
  if (overflows || !compatible({total}, {input[axis]})) {
    refuse("attribute \"split\" is [{}], but must add up to the extent of axis {} of {}",
           fmt::join(lengths, ","), axis, to_string(node.inputs[0]));
  }
}

void split_like_shapes(const Inference& node, std::span<TensorType> results) {
  const Shape& input = node.inputs[0].shape;
  const std::size_t axis = axis_of(node);
  Shape others = input;
  others[axis] = unknown_extent;
  std::int64_t total = 0;
  for (std::size_t index = 0; index < results.size(); ++index) {
    const Shape& part = results[index].shape = node.inputs[index + 1].shape;
    if (!compatible(part, others)) {
      refuse("{} is no part of {} along axis {}: they may differ only in that extent",
             to_string(part), to_string(node.inputs[0]), axis);
    }
    const bool is_known = total != unknown_extent && part[axis] != unknown_extent;
    total = is_known ? total + part[axis] : unknown_extent;
  }
  if (!compatible({total}, {input[axis]})) {
    refuse("the parts add up to {} along axis {}, but must cover {}", total, axis,
           to_string(node.inputs[0]));
  }
}

// Cuts the first input into a part for each length in "split", or for each further input.
Kernel parts_kernel(const Attributes& attributes) {
  const auto* lengths = attributes.find<Integers>("split");
  return [given_axis = attributes.get<std::int64_t>("axis"),
          listed = lengths != nullptr ? lengths->size() : 0](KernelContext& context) {
    const std::size_t axis = checked_axis(given_axis, context.input(0).shape());
    std::int64_t begin = 0;
    for (std::size_t index = 0; index < listed + context.input_count() - 1; ++index) {
      set_part(context, index, axis, begin);
      begin += context.result_type(index).shape[axis];
    }
  };
}

void parts_gradient(GradientContext& node) {
  std::vector<ValueRef> parts;
  while (parts.size() < node.result_count()) parts.push_back(node.gradient(parts.size()));
  const auto axis = node.attributes().get<std::int64_t>("axis");
  node.give(0, node.add("Concat", std::move(parts), {{"axis", axis}}));
}

void shard_shape(const Inference& node, std::span<TensorType> results) {
  results[0].shape = node.inputs[0].shape;
  std::int64_t& extent = results[0].shape[axis_of(node)];
  if (extent != unknown_extent) extent = part_of(extent, node.ranks, node.rank).count;
}

Kernel shard_kernel(const Attributes& attributes) {
  return [given_axis = attributes.get<std::int64_t>("axis")](KernelContext& context) {
    const Shape& shape = context.input(0).shape();
    const std::size_t axis = checked_axis(given_axis, shape);
    set_part(context, 0, axis, part_of(shape[axis], context.ranks(), context.rank()).begin);
  };
}

Kernel shard_grad_kernel(const Attributes& attributes) {
  return [given_axis = attributes.get<std::int64_t>("axis")](KernelContext& context) {
    const Shape& shape = context.result_type(0).shape;
    const std::size_t axis = checked_axis(given_axis, shape);
    const Strides strides = strides_of(shape);
    const Part part = part_of(shape[axis], context.ranks(), context.rank());
    set_among_zeros(context, part.begin * strides[axis], strides);
  };
}

// What Slice says of one axis.
struct Cut {
  std::int64_t axis = 0;
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::int64_t step = 1;

  // The first index taken, and how many are. No bound or step, however large, overflows here.
  [[nodiscard]] Part within(std::int64_t extent) const {
    if (extent == 0) return {};
    const auto clamped = [extent](std::int64_t bound, std::int64_t low, std::int64_t high) {
      return std::clamp(bound < 0 ? bound + extent : bound, low, high);
    };
    if (step > 0) {
      const std::int64_t first = clamped(start, 0, extent);
      const std::int64_t distance = clamped(end, 0, extent) - first;
      return {first, distance > 0 ? (distance - 1) / step + 1 : 0};
    }
    const std::int64_t first = clamped(start, 0, extent - 1);
    const std::int64_t distance = clamped(end, -1, extent - 1) - first;
    return {first, distance < 0 ? (distance + 1) / step + 1 : 0};
  }
};

void for_each_cut(const Attributes& attributes, FunctionRef<void(const Cut&)> visit) {
  const auto& starts = attributes.get<Integers>("starts");
  const auto matching = [&](std::string_view name) {
    const auto* list = attributes.find<Integers>(name);
    if (list != nullptr && list->size() != starts.size()) {
      refuse("attribute \"{}\" is [{}], but must be as long as \"starts\", which is [{}]", name,
             fmt::join(*list, ","), fmt::join(starts, ","));
    }
    return list;
  };
  const Integers* ends = matching("ends");
  const Integers* axes = matching("axes");
  const Integers* steps = matching("steps");
  for (std::size_t index = 0; index < starts.size(); ++index) {
    const Cut cut{axes != nullptr ? (*axes)[index] : static_cast<std::int64_t>(index),
                  starts[index], (*ends)[index], steps != nullptr ? (*steps)[index] : 1};
    if (cut.step == 0) refuse("attribute \"steps\" holds a 0; a step must be above or below 0");
    visit(cut);
  }
}

void slice_shape(const Inference& node, std::span<TensorType> results) {
  const Shape& input = node.inputs[0].shape;
  Shape& shape = results[0].shape = input;
  std::bitset<Shape::max_rank> is_cut;
  for_each_cut(node.attributes, [&](const Cut& cut) {
    const std::size_t axis = checked_axis(cut.axis, input);
    if (is_cut[axis]) refuse("attribute \"axes\" names axis {} twice", axis);
    is_cut.set(axis);
    if (input[axis] != unknown_extent) shape[axis] = cut.within(input[axis]).count;
  });
}

// Where the elements of a slice lie in the whole.
struct Window {
  std::int64_t offset = 0;
  Strides strides;
};

Window window_of(std::span<const Cut> cuts, const Shape& whole) {
  Window window{.strides = strides_of(whole)};
  for (const Cut& cut : cuts) {
    const std::size_t axis = checked_axis(cut.axis, whole);
    const Part part = cut.within(whole[axis]);
    window.offset += part.begin * window.strides[axis];
    // A step that is never taken may be too large to multiply.
    if (part.count > 1) window.strides[axis] *= cut.step;
  }
  return window;
}

std::vector<Cut> cuts_of(const Attributes& attributes) {
  std::vector<Cut> cuts;
  for_each_cut(attributes, [&](const Cut& cut) { cuts.push_back(cut); });
  return cuts;
}

Kernel slice_kernel(const Attributes& attributes) {
  return [cuts = cuts_of(attributes)](KernelContext& context) {
    const Tensor& input = context.input(0);
    const auto [offset, strides] = window_of(cuts, input.shape());
    context.set_result(0,
                       strided_part(context, input, offset, context.result_type(0).shape, strides));
  };
}

Kernel slice_grad_kernel(const Attributes& attributes) {
  return [cuts = cuts_of(attributes)](KernelContext& context) {
    const auto [offset, strides] = window_of(cuts, context.result_type(0).shape);
    set_among_zeros(context, offset, strides);
  };
}

DTypes gather_dtype(const Inference& node) {
  if (!is_integer(node.inputs[1].dtype)) {
    refuse("its indices are {}; use Cast to make them integers", to_string(node.inputs[1]));
  }
  return {node.inputs[0].dtype};
}

void gather_shape(const Inference& node, std::span<TensorType> results) {
  const Shape& input = node.inputs[0].shape;
  const std::size_t gathered = axis_of(node);
  for (std::size_t axis = 0; axis < input.rank(); ++axis) {
    if (axis == gathered) {
      for (const std::int64_t extent : node.inputs[1].shape) results[0].shape.push_back(extent);
    } else {
      results[0].shape.push_back(input[axis]);
    }
  }
}

// `Bytes` is a constant for rows so short that calling memcpy would cost more than copying.
template <class Bytes>
void gather_rows(KernelContext& context, const AroundAxis& parts, const Tensor& indices,
                 Bytes row_bytes) {
  const std::byte* const in = context.input(0).data();
  std::byte* const out = context.allocate_result(0).mutable_data();
  const auto* const rows = data_of<std::int64_t>(indices);
  const std::int64_t count = indices.count();
  const std::int64_t extent = parts.extent;
  const double cost = 2 + 0.05 * static_cast<double>(row_bytes);
  context.shard(parts.outer * count, cost, [=](std::int64_t begin, std::int64_t end) {
    std::int64_t first_row = begin / count * extent;
    std::int64_t place = begin % count;
    for (std::int64_t unit = begin; unit < end; ++unit) {
      const std::int64_t row = first_row + rows[place] + (rows[place] < 0 ? extent : 0);
      std::memcpy(out + unit * row_bytes, in + row * row_bytes,
                  static_cast<std::size_t>(row_bytes));
      if (++place == count) {
        place = 0;
        first_row += extent;
      }
    }
  });
}

void gather(KernelContext& context, std::int64_t given_axis) {
  const Tensor& input = context.input(0);
  const Shape& shape = context.result_type(0).shape;
  const AroundAxis parts = around_axis(input.shape(), checked_axis(given_axis, input.shape()));
  const Tensor indices =
      checked_indices(context, context.input(1), -parts.extent, parts.extent, "index");
  if (shape.count() == 0) return context.set_result(0, input.view(0, shape));
  if (parts.outer == 1 && indices.count() == 1) {
    const std::int64_t row = (*data_of<std::int64_t>(indices) + parts.extent) % parts.extent;
    return context.set_result(0, input.view(row * parts.inner, shape));
  }
  switch (const std::int64_t row_bytes = parts.inner * width_of(input.dtype())) {
    case 1:
      return gather_rows(context, parts, indices, std::integral_constant<std::int64_t, 1>());
    case 4:
      return gather_rows(context, parts, indices, std::integral_constant<std::int64_t, 4>());
    case 8:
      return gather_rows(context, parts, indices, std::integral_constant<std::int64_t, 8>());
    default:
      return gather_rows(context, parts, indices, row_bytes);
  }
}

Kernel gather_kernel(const Attributes& attributes) {
  return [axis = attributes.get<std::int64_t>("axis")](KernelContext& context) {
    gather(context, axis);
  };
}

// The work is split by columns, so every sum is made by one thread, in the order of the indices.
void add_rows_back(KernelContext& context, std::int64_t given_axis) {
  const Shape& shape = context.result_type(0).shape;
  const AroundAxis parts = around_axis(shape, checked_axis(given_axis, shape));
  const Tensor indices =
      checked_indices(context, context.input(2), -parts.extent, parts.extent, "index");
  const DType dtype = accumulator_of(context.input(0).dtype());
  const Tensor rows = converted(context, context.input(0), dtype);
  Tensor sums = context.allocate(dtype, shape);
  std::fill_n(sums.mutable_data(), sums.bytes(), std::byte{});
  const BinaryLoop add = arithmetic_loop(Arithmetic::add, dtype);
  const std::int64_t width = width_of(dtype);
  const std::int64_t count = indices.count();
  const auto add_columns = [&](std::int64_t begin, std::int64_t end) {
    while (begin < end) {
      const std::int64_t outer = begin / parts.inner;
      const std::int64_t column = begin % parts.inner;
      const std::int64_t length = std::min(parts.inner - column, end - begin);
      for (std::int64_t place = 0; place < count; ++place) {
        const std::int64_t row =
            (data_of<std::int64_t>(indices)[place] + parts.extent) % parts.extent;
        std::byte* const sum =
            sums.mutable_data() + ((outer * parts.extent + row) * parts.inner + column) * width;
        add(sum, rows.data() + ((outer * count + place) * parts.inner + column) * width, sum,
            length);
      }
      begin += length;
    }
  };
  if (rows.count() > 0) {
    context.shard(parts.outer * parts.inner, 0.2 * static_cast<double>(count), add_columns);
  }
  set_converted_result(context, 0, sums);
}

Kernel gather_grad_kernel(const Attributes& attributes) {
  return [axis = attributes.get<std::int64_t>("axis")](KernelContext& context) {
    add_rows_back(context, axis);
  };
}

// Parts along the first axis are views.
double part_cost(const Inference& node, std::span<const TensorType> results) {
  return axis_of(node) == 0 ? view_cost(node, results) : copy_cost(node, results);
}

AttributeSchema axis_attribute() { return defaulted("axis", std::int64_t{0}); }

OpDefinition shard_op() {
  return {
      .name = "Shard",
      .summary = "This rank's part of the input along an axis; the first ranks get what is over.",
      .min_inputs = 1,
      .max_inputs = 1,
      .attributes = {axis_attribute()},
      .shape_rule = shard_shape,
      .cost = part_cost,
      .kernels = {cpu_kernel(every_dtype(), shard_kernel)},
      .needs_group = true};
}

OpDefinition slice_op() {
  return {.name = "Slice",
          .summary = "The elements from starts up to but not including ends, in steps.",
          .min_inputs = 1,
          .max_inputs = 1,
          .attributes = {required("starts", AttributeKind::integers),
                         required("ends", AttributeKind::integers),
                         omissible("axes", AttributeKind::integers),
                         omissible("steps", AttributeKind::integers)},
          .shape_rule = slice_shape,
          .cost = copy_cost,
          .kernels = {cpu_kernel(every_dtype(), slice_kernel)}};
}

OpDefinition gather_op() {
  return {.name = "Gather",
          .summary = "The entries of the first input, along an axis, that the second one indexes.",
          .min_inputs = 2,
          .max_inputs = 2,
          .attributes = {axis_attribute()},
          .dtype_rule = gather_dtype,
          .shape_rule = gather_shape,
          .cost = copy_cost,
          .kernels = {cpu_kernel(every_dtype(), gather_kernel)}};
}

}  // namespace

void add_selection_ops(OpRegistry& registry) {
  registry.add({
      .name = "Split",
      .summary = "The input cut along an axis, into one result for each length in split.",
      .min_inputs = 1,
      .max_inputs = 1,
      .attributes = {axis_attribute(), required("split", AttributeKind::integers)},
      .dtype_rule = split_dtypes,
      .shape_rule = split_shapes,
      .cost = part_cost,
      .gradient = parts_gradient,
      .kernels = {cpu_kernel(every_dtype(), parts_kernel)},
  });
  registry.add({
      .name = "SplitLike",
      .summary = "The first input cut along an axis, into parts with the shapes of the others.",
      .min_inputs = 2,
      .max_inputs = OpDefinition::any_number,
      .attributes = {axis_attribute()},
      .dtype_rule =
          [](const Inference& node) {
            return DTypes(node.inputs.size() - 1, node.inputs[0].dtype);
          },
      .shape_rule = split_like_shapes,
      .cost = part_cost,
      .gradient = parts_gradient,
      .kernels = {cpu_kernel(every_dtype(), parts_kernel)},
  });
  add_picking(registry, shard_op(),
              "Zeros in the second input's shape, with the first as the part that Shard takes.",
              shard_grad_kernel);
  add_picking(registry, slice_op(),
              "Zeros in the second input's shape, with the first as the part that Slice takes.",
              slice_grad_kernel);
  add_picking(registry, gather_op(),
              "Zeros in the second input's shape, with the first added where the third indexes.",
              gather_grad_kernel);
}

}  // namespace rondo::ops
