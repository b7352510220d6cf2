// Products with weights that stay as they are stored: a row for each result, at any width.
#include <algorithm>

#include "core/fail.hpp"
#include "ops/convert.hpp"
#include "ops/families.hpp"
#include "ops/gpu_product.hpp"
#include "ops/launch.hpp"
#include "ops/product.hpp"
#include "ops/sharding/rules.hpp"
#include "ops/transformer/support.hpp"
#include "rondo/decomposition.hpp"

namespace rondo::ops {
namespace {

// The input and the bias, which comes after `weights` inputs, share their dtype with the result.
DTypes linear_dtype(const Inference& node, std::size_t weights) {
  const DType dtype = node.inputs[0].dtype;
  if (!is_float(dtype)) refuse("its input is {}; use Cast to make it a float", name_of(dtype));
  if (node.inputs.size() > 1 + weights && node.inputs.back().dtype != dtype) {
    refuse("its input is {}, but its bias is {}; use Cast", name_of(dtype),
           name_of(node.inputs.back().dtype));
  }
  return {dtype};
}

DTypes plain_linear_dtype(const Inference& node) {
  const DType stored = node.inputs[1].dtype;
  if (!is_float(stored) || (stored == DType::f64 && node.inputs[0].dtype != DType::f64)) {
    refuse("its weights are {}; give f32, f16 or bf16, or f64 with an input of f64",
           name_of(stored));
  }
  return linear_dtype(node, 1);
}

Shape linear_shape(const Inference& node, const Shape& matrix, std::size_t weights) {
  Shape shape = node.inputs[0].shape;
  if (shape.rank() == 0 || !compatible(matrix, {unknown_extent, last_extent(shape)})) {
    refuse("its input is {} and its weights have the shape {}; give [...,K] and [N,K]",
           to_string(node.inputs[0]), to_string(matrix));
  }
  if (node.inputs.size() > 1 + weights && !compatible(node.inputs.back().shape, {matrix[0]})) {
    refuse("its bias is {}, but must have one element for each of the {} rows of its weights",
           to_string(node.inputs.back()), matrix[0]);
  }
  shape[shape.rank() - 1] = matrix[0];
  return shape;
}

// A few rows take as long as the reading of the weights.
double linear_cost(std::int64_t rows, std::int64_t columns, std::int64_t depth) {
  return product_cost(DType::f32, Shape{std::max<std::int64_t>(rows, 8), columns}.count(), depth);
}

void linear_on_cpu(KernelContext& context, const Weights& weights, const Tensor* given_bias,
                   Tensor& out) {
  const Tensor in = converted(context, context.input(0), DType::f32);
  const Tensor bias =
      given_bias != nullptr ? converted(context, *given_bias, DType::f32) : Tensor();
  const bool narrows = out.dtype() != DType::f32;
  Tensor sums = narrows ? context.allocate(DType::f32, out.shape()) : out;
  const UnaryLoop narrow = cast_loop(DType::f32, out.dtype());
  const BinaryLoop add = arithmetic_loop(Arithmetic::add, DType::f32);

  // A tile's rows, and its weights once widened, stay in the second-level cache.
  const std::int64_t rows = leading_count(in.shape());
  const std::int64_t down = block_count(rows, 256);
  const std::int64_t height = block_count(rows, down);
  const std::int64_t width = rows <= 8 ? 16 : ProductTile::column_unit;
  const std::int64_t across = block_count(weights.rows, width);
  // A model's products follow each other closely, so the pool is awake, and a hand-over is repaid
  // by much less work than the sharder asks for.
  constexpr double eagerness = 4;
  const double cost = eagerness * linear_cost(height, width, weights.depth);
  context.shard(down * across, cost, [&](std::int64_t begin, std::int64_t end) {
    const Scratch<float> scratch(
        scratch_to_multiply(height, weights.from_row(0, std::min(width, weights.rows))));
    for (std::int64_t tile = begin; tile < end; ++tile) {
      const std::int64_t top = tile / across * height;
      const std::int64_t first = tile % across * width;
      const std::int64_t tile_rows = std::min(height, rows - top);
      const std::int64_t count = std::min(width, weights.rows - first);
      multiply_by_weights(
          data_of<float>(in) + top * weights.depth, tile_rows, weights.from_row(first, count),
          mutable_data_of<float>(sums) + top * weights.rows + first, weights.rows, scratch.data());
      for (std::int64_t row = top; (bias || narrows) && row < top + tile_rows; ++row) {
        const std::int64_t place = row * weights.rows + first;
        std::byte* const line = sums.mutable_data() + place * width_of(DType::f32);
        if (bias) add(line, bias.data() + first * width_of(DType::f32), line, count);
        if (narrows) narrow(line, out.mutable_data() + place * width_of(out.dtype()), count);
      }
    }
  });
}

void linear_on_gpu(KernelContext& context, const Weights& weights, const Tensor* bias,
                   Tensor& out) {
  const Tensor& in = context.input(0);
  const std::int64_t rows = leading_count(in.shape());
  const bool has_one_dtype = weights.dtype == in.dtype();
  if (weights.depth == 0 || (!has_one_dtype && rows <= work::Linear::most_rows)) {
    for (std::int64_t top = 0; top < rows; top += work::Linear::most_rows) {
      launch(context,
             work::Linear{.weights = weights,
                          .dtype = in.dtype(),
                          .rows = static_cast<int>(
                              std::min<std::int64_t>(rows - top, work::Linear::most_rows)),
                          .in = in.data(),
                          .bias = bias != nullptr ? bias->data() : nullptr,
                          .out = out.mutable_data() + top * weights.rows * width_of(out.dtype())});
    }
    return;
  }
  const Tensor matrix =
      has_one_dtype ? context.input(1) : widened_weights(context, weights, in.dtype());
  launch_product(context, {rows, weights.rows, weights.depth, {in}, {matrix, true}}, out, {bias});
}

void linear(KernelContext& context, const Weights& weights, std::size_t bias_place) {
  Tensor& out = context.allocate_result(0);
  if (out.count() == 0) return;
  const Tensor* const bias =
      context.input_count() > bias_place ? &context.input(bias_place) : nullptr;
  (is_on_gpu(context) ? linear_on_gpu : linear_on_cpu)(context, weights, bias, out);
}

void plain_linear(KernelContext& context) {
  const Tensor& matrix = context.input(1);
  const std::int64_t depth = matrix.shape()[1];
  linear(
      context,
      {matrix.dtype(), matrix.data(), depth * width_of(matrix.dtype()), matrix.shape()[0], depth},
      2);
}

void quantized_linear(KernelContext& context) {
  linear(context, quantized_weights(context.input(1), context.input(2)), 3);
}

std::vector<ValueRef> decompose_linear(Decomposition& node, ValueRef matrix,
                                       std::size_t bias_place) {
  const DType dtype = node.types(node.inputs[0])[0].dtype;
  const auto cast = [&](const ValueRef& value, DType to) {
    return node.types(value)[0].dtype == to ? value : node.add("Cast", {value}, {{"to", to}});
  };
  const DType wide = accumulator_of(dtype);
  matrix = node.add("Transpose", {cast(matrix, wide)});
  ValueRef y = node.add("MatMul", {cast(node.inputs[0], wide), matrix});
  if (node.inputs.size() > bias_place)
    y = node.add("Add", {y, cast(node.inputs[bias_place], wide)});
  return {cast(y, dtype)};
}

ShardingRule linear_sharding(const char* labels, std::size_t bias_place) {
  return [=](ShardingContext& node) {
    node.label(labels);
    if (node.inputs().size() > bias_place) node.adds(bias_place);
  };
}

double cost_of_linear(const Inference& node, std::span<const TensorType> results) {
  const Shape& in = node.inputs[0].shape;
  return linear_cost(leading_count(in), last_extent(results[0].shape), last_extent(in));
}

}  // namespace

void add_linear_ops(OpRegistry& registry) {
  registry.add({
      .name = "Linear",
      .summary = "Gives x times the transposed weights, plus a bias; they may be narrower than x.",
      .min_inputs = 2,
      .max_inputs = 3,
      .dtype_rule = plain_linear_dtype,
      .shape_rule =
          [](const Inference& node, std::span<TensorType> results) {
            results[0].shape = linear_shape(node, node.inputs[1].shape, 1);
          },
      .cost = cost_of_linear,
      .decomposition =
          [](Decomposition& node) { return decompose_linear(node, node.inputs[1], 2); },
      .sharding = linear_sharding("...k,nk,n->...n", 2),
      .kernels = kernels_everywhere(narrow_floats(), Kernel(plain_linear)),
      .never_aliases = true,
  });
  registry.add({
      .name = "QuantizedLinear",
      .summary = "As Linear, with the codes and scales from Quantize in place of the weights.",
      .min_inputs = 3,
      .max_inputs = 4,
      .dtype_rule = [](const Inference& node) { return linear_dtype(node, 2); },
      .shape_rule =
          [](const Inference& node, std::span<TensorType> results) {
            results[0].shape =
                linear_shape(node, dequantized_shape(node.inputs[1], node.inputs[2]), 2);
          },
      .cost = cost_of_linear,
      .decomposition =
          [](Decomposition& node) {
            return decompose_linear(node, node.add("Dequantize", {node.inputs[1], node.inputs[2]}),
                                    3);
          },
      .sharding = linear_sharding("...k,nk_,nk,n->...n", 3),
      .kernels = kernels_everywhere(narrow_floats(), Kernel(quantized_linear)),
      .never_aliases = true,
  });
}

}  // namespace rondo::ops
