// MaxPool and AveragePool, and the ops for their gradients.
#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "ops/convert.hpp"
#include "ops/derivative.hpp"
#include "ops/families.hpp"
#include "ops/image/pooling.hpp"
#include "ops/image/window.hpp"
#include "ops/launch.hpp"
#include "ops/parts.hpp"
#include "ops/support.hpp"
#include "rondo/sharding_rule.hpp"

namespace rondo::ops {
namespace {

bool is_flag_set(const Attributes& attributes, std::string_view name) {
  const bool* const flag = attributes.find<bool>(name);
  return flag != nullptr && *flag;
}

struct PoolOptions {
  explicit PoolOptions(const Attributes& attributes)
      : window(attributes),
        kind{.averages = attributes.find("count_include_pad") != nullptr,
             .counts_padding = is_flag_set(attributes, "count_include_pad"),
             .is_column_major = is_flag_set(attributes, "storage_order")},
        gives_indices(is_flag_set(attributes, "indices")) {}

  [[nodiscard]] WindowOptions::Layout lay_out(const TensorType& x) const {
    check_is_picture(x);
    if (window.kernel_shape.empty())
      refuse("attribute \"kernel_shape\" is empty; give an extent for each spatial axis");
    return window.over(x.shape, window.kernel_shape, x.shape[1]);
  }

  WindowOptions window;
  work::PoolKind kind;
  bool gives_indices;
};

void pool_shape(const Inference& node, std::span<TensorType> results) {
  const Shape shape = PoolOptions(node.attributes).lay_out(node.inputs[0]).result;
  for (TensorType& result : results) result.shape = shape;
}

double pool_cost(const Inference& node, std::span<const TensorType> results) {
  const auto taps = Shape(node.attributes.get<Integers>("kernel_shape")).count();
  const auto places = std::min(results[0].shape.count(), node.inputs[0].shape.count());
  return 500 + 0.2 * static_cast<double>(taps) * static_cast<double>(places);
}

// Indices count all the planes, so they need the whole input.
void pool_sharding(ShardingContext& node) {
  if (node.results().size() > 1) return;
  const std::string axes = "nc" + std::string(node.inputs()[0].shape.rank() - 2, '_');
  node.label(fmt::format("{0},{0}->{0}", axes));
}

// f32 holds every f16, bf16, i8 and u8.
DType pooled_dtype(DType dtype) { return dtype == DType::f64 ? dtype : DType::f32; }

template <class Work>
void run_pooling(KernelContext& context, const Work& work) {
  if (work.planes == 0) return;
  is_on_gpu(context) ? launch(context, work) : run_on_cpu(context, work);
}

// `indices` is no tensor if they are not wanted.
Tensor pooled(KernelContext& context, const PoolOptions& options, work::PoolKind kind,
              const Tensor& input, Tensor& indices) {
  const auto [window, shape] = options.lay_out(input.type());
  const Tensor x = converted(context, input, pooled_dtype(input.dtype()));
  Tensor y = context.allocate(x.dtype(), shape);
  run_pooling(context, work::Pool{x.dtype(), kind, window, shape[0] * shape[1], x.data(),
                                  y.mutable_data(), mutable_data_of<std::int64_t>(indices)});
  return y;
}

Kernel pool_kernel(const Attributes& attributes) {
  return [options = PoolOptions(attributes)](KernelContext& context) {
    Tensor indices = options.gives_indices ? context.allocate_result(1) : Tensor();
    set_converted_result(context, 0,
                         pooled(context, options, options.kind, context.input(0), indices));
  };
}

Kernel pool_grad_kernel(const Attributes& attributes) {
  return [options = PoolOptions(attributes)](KernelContext& context) {
    const Tensor& x = context.input(1);
    const Tensor g = converted(context, context.input(0), pooled_dtype(context.input(0).dtype()));
    const Window window = options.lay_out(x.type()).window;
    const bool halves = !options.kind.averages && !is_on_gpu(context) && is_halving(window);
    Tensor indices;
    if (!options.kind.averages && !halves) {
      indices = context.allocate(DType::i64, g.shape());
      pooled(context, options, {}, x, indices);
    }
    Tensor sums = context.allocate(g.dtype(), x.shape());
    const work::Unpool unpool{g.dtype(),
                              options.kind,
                              window,
                              x.shape()[0] * x.shape()[1],
                              g.data(),
                              sums.mutable_data(),
                              data_of<std::int64_t>(indices)};
    if (halves) {
      spread_halved_maxima(context, unpool, converted(context, x, g.dtype()).data());
    } else {
      run_pooling(context, unpool);
    }
    set_converted_result(context, 0, sums);
  };
}

// This op's gradient picks from the gradient where the maxima of x are. A window that has none has
// the index -1, which picks a zero.
void max_pool_grad_gradient(GradientContext& node) {
  Attributes attributes = node.attributes();
  attributes.set("indices", true);
  attributes.set("storage_order", false);
  const ValueRef maxima = node.add("MaxPool", {node.input(1)}, attributes);
  node.give(0, Term(node, node.gradient())
                   .apply("Reshape", {}, {{"shape", Integers{-1}}})
                   .apply("Pad", {}, {{"pads", Integers{0, 1}}})
                   .apply("Gather", {ValueRef{maxima.node, 1}}));
}

OpDefinition pool_op(std::string name, std::string summary, const DTypes& dtypes,
                     const std::vector<AttributeSchema>& own) {
  OpDefinition op{.name = std::move(name),
                  .summary = std::move(summary),
                  .min_inputs = 1,
                  .max_inputs = 1,
                  .attributes = window_attributes(),
                  .shape_rule = pool_shape,
                  .cost = pool_cost,
                  .sharding = pool_sharding,
                  .kernels = kernels_everywhere(dtypes, pool_kernel)};
  op.attributes.insert(op.attributes.begin(), required("kernel_shape", AttributeKind::integers));
  op.attributes.push_back(defaulted("ceil_mode", false));
  op.attributes.insert(op.attributes.end(), own.begin(), own.end());
  return op;
}

void add_max_pool(OpRegistry& registry) {
  DTypes dtypes = float_dtypes();
  dtypes.insert(dtypes.end(), {DType::i8, DType::u8});
  OpDefinition op = pool_op(
      "MaxPool", "The greatest element of each window, and with `indices` its place in the input.",
      dtypes, {defaulted("indices", false), defaulted("storage_order", false)});
  op.dtype_rule = [](const Inference& node) {
    const DType dtype = node.inputs[0].dtype;
    return node.attributes.get<bool>("indices") ? DTypes{dtype, DType::i64} : DTypes{dtype};
  };
  OpDefinition back = putting_back(
      op, "Zeros in the second input's shape, with the first added where MaxPool finds maxima.",
      pool_grad_kernel);
  back.value_inputs = OpDefinition::any_number;
  back.dtype_rule = {};
  back.sharding = pool_sharding;
  back.gradient = max_pool_grad_gradient;
  op.gradient = [](GradientContext& node) {
    node.give(0, node.add("MaxPoolGrad", {node.gradient(), node.input(0)}, node.attributes()));
  };
  registry.add(std::move(op));
  registry.add(std::move(back));
}

}  // namespace

void add_pool_ops(OpRegistry& registry) {
  add_max_pool(registry);
  add_picking(registry,
              pool_op("AveragePool", "The mean of each window.", float_dtypes(),
                      {defaulted("count_include_pad", false)}),
              "Spreads the first input over the windows of AveragePool, in the second's shape.",
              pool_grad_kernel, pool_sharding);
}

}  // namespace rondo::ops
