// Layer and RMS normalization. Their decomposition gives their gradient, and their form in f64 on a
// CPU.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "ops/convert.hpp"
#include "ops/families.hpp"
#include "ops/launch.hpp"
#include "ops/sharding/rules.hpp"
#include "ops/strided.hpp"
#include "ops/support.hpp"
#include "rondo/decomposition.hpp"

namespace rondo::ops {
namespace {

void norm_shape(const Inference& node, std::span<TensorType> results) {
  results[0].shape = node.inputs[0].shape;
  checked_axis(node.attributes.get<std::int64_t>("axis"), results[0].shape);
  for (const TensorType& weights : node.inputs.subspan(1))
    check_broadcasts(weights, node.inputs[0]);
}

// The axes count from the end, which holds for members of any rank.
Integers normalized_axes(const Decomposition& node) {
  std::int64_t first = node.attributes.get<std::int64_t>("axis");
  if (first >= 0) {
    const std::vector<TensorType> members = node.types(node.inputs[0]);
    const Shape& shape = members[0].shape;
    const auto has_that_rank = [&](const TensorType& type) {
      return type.shape.has_rank() && type.shape.rank() == shape.rank();
    };
    if (!std::ranges::all_of(members, has_that_rank))
      refuse("its input's rank is unknown or differs among members; give a negative axis");
    first = static_cast<std::int64_t>(checked_axis(first, shape)) -
            static_cast<std::int64_t>(shape.rank());
  }
  if (first < -static_cast<std::int64_t>(Shape::max_rank)) refuse("no tensor has axis {}", first);
  Integers axes(static_cast<std::size_t>(-first));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

ValueRef decompose_norm(Decomposition& node, bool centers) {
  const DType dtype = node.types(node.inputs[0])[0].dtype;
  if (!is_float(dtype)) refuse("its input is {}; use Cast to make it a float", name_of(dtype));
  const DType wide = accumulator_of(dtype);
  const auto cast = [&](const ValueRef& value, DType to) {
    return wide == dtype ? value : node.add("Cast", {value}, {{"to", to}});
  };
  const Attributes axes{{"axes", normalized_axes(node)}};
  ValueRef x = cast(node.inputs[0], wide);
  if (centers) x = node.add("Sub", {x, node.add("ReduceMean", {x}, axes)});
  const ValueRef variance = node.add("ReduceMean", {node.add("Mul", {x, x})}, axes);
  const ValueRef epsilon = node.constant(node.attributes.get<double>("epsilon"), x);
  const ValueRef deviation = node.add("Sqrt", {node.add("Add", {variance, epsilon})});
  const ValueRef normalized = node.add("Div", {x, deviation});
  ValueRef y = node.add("Mul", {normalized, cast(node.inputs[1], wide)});
  if (node.inputs.size() > 2) y = node.add("Add", {y, cast(node.inputs[2], wide)});
  return cast(y, dtype);
}

// The lanes are the same on every processor, and so are the bits. Short runs keep the error small.
template <class Term>
double sum_of_row(const float* row, std::int64_t length, const Term& term) {
  constexpr std::int64_t lanes = 16;
  constexpr std::int64_t run = 16 * lanes;
  const std::int64_t whole = length - length % lanes;
  double total = 0;
  for (std::int64_t first = 0; first < whole; first += run) {
    std::array<float, lanes> sums{};
    for (std::int64_t at = first; at < std::min(first + run, whole); at += lanes) {
#pragma GCC unroll 1
      for (std::int64_t lane = 0; lane < lanes; ++lane) sums[lane] += term(row[at + lane]);
    }
    for (std::int64_t lane = 0; lane < lanes / 2; ++lane) sums[lane] += sums[lanes / 2 + lane];
    for (std::int64_t lane = 0; lane < lanes / 2; ++lane) total += sums[lane];
  }
  for (std::int64_t at = whole; at < length; ++at) total += term(row[at]);
  return total;
}

void normalize_row(const work::Norm& norm, std::int64_t row) {
  const std::int64_t length = norm.lines.extent;
  const auto row_of = [&](const work::Norm::Weights& array) {
    return reinterpret_cast<const float*>(array.data) + (array.differ_by_row ? row * length : 0);
  };
  const float* const in = row_of({norm.in, true});
  const auto mean_of = [&](const auto& term) {
    return sum_of_row(in, length, term) / static_cast<double>(length);
  };
  const auto mean = static_cast<float>(norm.centers ? mean_of([](float x) { return x; }) : 0);
  const double variance = mean_of([mean](float x) { return (x - mean) * (x - mean); });
  const auto factor = static_cast<float>(1 / std::sqrt(variance + norm.epsilon));
  const float* const scale = row_of(norm.scale);
  float* const out = reinterpret_cast<float*>(norm.out) + row * length;
  for (std::int64_t at = 0; at < length; ++at) out[at] = (in[at] - mean) * factor * scale[at];
  if (norm.bias.data == nullptr) return;
  const float* const bias = row_of(norm.bias);
  for (std::int64_t at = 0; at < length; ++at) out[at] += bias[at];
}

void normalize(KernelContext& context, work::Norm norm, std::int64_t axis) {
  norm.dtype = is_on_gpu(context) ? context.input(0).dtype() : DType::f32;
  const Tensor input = converted(context, context.input(0), norm.dtype);
  Tensor& result = context.allocate_result(0);
  if (input.count() == 0) return;
  const std::size_t first = checked_axis(axis, input.shape());
  const std::int64_t rows = around_axis(input.shape(), first).outer;
  Shape one_row = input.shape();
  for (std::size_t outer = 0; outer < first; ++outer) one_row[outer] = 1;

  // Weights in the shape of a row, as they nearly always are, need no copy.
  const auto spread = [&](const Tensor& given, work::Norm::Weights& weights) {
    const std::size_t added = one_row.rank() - given.shape().rank();
    for (std::size_t outer = added; outer < first; ++outer)
      weights.differ_by_row |= given.shape()[outer - added] != 1;
    Tensor whole = expanded(context, converted(context, given, norm.dtype),
                            weights.differ_by_row ? input.shape() : one_row);
    weights.data = whole.data();
    return whole;
  };
  const Tensor scale = spread(context.input(1), norm.scale);
  const Tensor bias = context.input_count() > 2 ? spread(context.input(2), norm.bias) : Tensor();
  const bool narrows = norm.dtype != result.dtype();
  Tensor out = narrows ? context.allocate(norm.dtype, input.shape()) : result;
  const std::int64_t length = input.count() / rows;
  norm.lines = {rows, length, 1};
  norm.in = input.data();
  norm.out = out.mutable_data();
  if (is_on_gpu(context)) return launch(context, norm);
  const UnaryLoop narrow = cast_loop(norm.dtype, result.dtype());
  const double cost = 20 + 0.4 * static_cast<double>(length);
  context.shard(rows, cost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) normalize_row(norm, row);
    if (!narrows) return;
    narrow(out.data() + begin * length * width_of(norm.dtype),
           result.mutable_data() + begin * length * width_of(result.dtype()),
           (end - begin) * length);
  });
}

OpDefinition norm_op(std::string name, std::string summary, bool centers) {
  const auto make = [centers](const Attributes& attributes) -> Kernel {
    const work::Norm norm{.centers = centers, .epsilon = attributes.get<double>("epsilon")};
    return [norm, axis = attributes.get<std::int64_t>("axis")](KernelContext& context) {
      normalize(context, norm, axis);
    };
  };
  return {.name = std::move(name),
          .summary = std::move(summary),
          .min_inputs = 2,
          .max_inputs = centers ? 3U : 2U,
          .attributes = {defaulted("axis", std::int64_t{-1}), defaulted("epsilon", 1e-5)},
          .shape_rule = norm_shape,
          .decomposition =
              [centers](Decomposition& node) { return std::vector{decompose_norm(node, centers)}; },
          .sharding = shard_norm,
          .kernels = {cpu_kernel({DType::f16, DType::bf16, DType::f32}, make),
                      gpu_kernel(float_dtypes(), make)},
          .never_aliases = true};
}

}  // namespace

void add_norm_ops(OpRegistry& registry) {
  registry.add(norm_op("LayerNormalization",
                       "Gives (x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes "
                       "from axis on.",
                       true));
  registry.add(norm_op("RMSNormalization",
                       "Gives x / sqrt(mean of squares + epsilon) * scale, over the axes from axis "
                       "on.",
                       false));
}

}  // namespace rondo::ops
