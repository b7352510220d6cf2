#include "ops/elementwise.hpp"

#include <algorithm>
#include <array>
#include <boost/container/static_vector.hpp>
#include <tuple>
#include <utility>

#include "core/fail.hpp"
#include "op/tile_loop.hpp"
#include "ops/launch.hpp"

namespace rondo::ops {
namespace {

template <class Loop>
constexpr std::size_t arity = 0;
template <class... Parameters>
constexpr std::size_t arity<void (*)(Parameters...)> = sizeof...(Parameters) - 2;

template <std::size_t Arity>
using Inputs = std::array<const Tensor*, Arity>;

// This function is kept out of line, so that the path for a few elements has no frame to set up.
[[gnu::noinline]] void run_tiles(KernelContext& context, ElementLoop loop, double nanoseconds_each,
                                 const Tensor& result) {
  boost::container::static_vector<TileArray, 4> arrays;
  while (arrays.size() < context.input_count()) arrays.emplace_back(context.input(arrays.size()));
  const Instruction step{loop, {0, 1, 2}, static_cast<std::uint8_t>(arrays.size())};
  arrays.emplace_back(result);
  const TileLoop tiles{{&step, 1}, {arrays.data(), arrays.size()}, result.shape()};
  context.shard(result.count(), nanoseconds_each,
                [&](std::int64_t begin, std::int64_t end) { tiles.run(begin, end); });
}

}  // namespace

void broadcast_inputs(const Inference& node, std::span<TensorType> results) {
  Shape& shape = results[0].shape;
  shape = node.inputs[0].shape;
  for (const TensorType& input : node.inputs.subspan(1))
    shape = broadcast_shapes(shape, input.shape);
}

double streaming_cost(DType dtype) noexcept {
  const bool is_widened = dtype == DType::f16 || dtype == DType::bf16;
  return is_widened ? 0.4 : 0.025 * static_cast<double>(size_of(dtype));
}

template <class Loop>
Kernel elementwise_kernel(Loop loop, double nanoseconds_each) {
  return [loop, nanoseconds_each](KernelContext& context) {
    // Not even the costliest loop is worth splitting at this count.
    constexpr std::int64_t few = 256;
    Inputs<arity<Loop>> inputs;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      inputs[index] = &context.input(index);
    }
    Tensor& result = context.allocate_result_in_place(0);
    const std::int64_t count = result.count();
    bool all_whole = count <= few;
    for (const Tensor* input : inputs) all_whole &= input->count() == count;
    if (!all_whole) return run_tiles(context, loop, nanoseconds_each, result);
    std::apply([&](auto... in) { loop(in->data()..., result.mutable_data(), count); }, inputs);
  };
}

template <class Loop>
OpDefinition elementwise_op(std::string_view name, std::string_view summary, const DTypes& dtypes,
                            Loop (*find_loop)(DType), work::Function on_gpu, CostEach cost_each) {
  OpDefinition op{.name = std::string(name),
                  .summary = std::string(summary),
                  .min_inputs = arity<Loop>,
                  .max_inputs = arity<Loop>,
                  .shape_rule = broadcast_inputs,
                  .kernel_dtype_input = arity<Loop> - 1,
                  .is_elementwise = true,
                  .never_aliases = true,
                  .hooks = with_hooks({.gpu_function = on_gpu})};
  op.element_loop = [find_loop](const Inference& node) {
    return find_loop(node.inputs.back().dtype);
  };
  op.cost = [cost_each](const Inference& node, std::span<const TensorType> results) {
    return cost_each(node.inputs.back().dtype) * static_cast<double>(results[0].shape.count());
  };
  for (const DType dtype : dtypes) {
    op.kernels.push_back(cpu_kernel({dtype}, [=](const Attributes&) {
      return elementwise_kernel(find_loop(dtype), cost_each(dtype));
    }));
  }
  op.kernels.push_back(gpu_kernel(dtypes, [on_gpu](KernelContext& context) {
    Inputs<arity<Loop>> inputs;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      inputs[index] = &context.input(index);
    }
    launch_map(context, on_gpu, inputs, context.allocate_result_in_place(0));
  }));
  return op;
}

template Kernel elementwise_kernel(UnaryLoop, double);
template OpDefinition elementwise_op(std::string_view, std::string_view, const DTypes&,
                                     UnaryLoop (*)(DType), work::Function, CostEach);
template OpDefinition elementwise_op(std::string_view, std::string_view, const DTypes&,
                                     BinaryLoop (*)(DType), work::Function, CostEach);
template OpDefinition elementwise_op(std::string_view, std::string_view, const DTypes&,
                                     SelectLoop (*)(DType), work::Function, CostEach);

void equal_shapes(const Inference& node, std::span<TensorType> results) {
  const Shape& left = node.inputs[0].shape;
  const Shape& right = node.inputs[1].shape;
  if (!compatible(left, right)) {
    refuse("its inputs have the shapes {} and {}; it does not broadcast, so give them one shape",
           to_string(left), to_string(right));
  }
  Shape& shape = results[0].shape;
  shape = left;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == unknown_extent) shape[axis] = right[axis];
  }
}

}  // namespace rondo::ops
