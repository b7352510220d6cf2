// Attention and AttentionGrad: their rules, and the work that their kernels are given.
#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <optional>
#include <string>

#include "core/fail.hpp"
#include "ops/convert.hpp"
#include "ops/families.hpp"
#include "ops/launch.hpp"
#include "ops/sharding/rules.hpp"
#include "ops/strided.hpp"
#include "ops/transformer/attention_formula.hpp"
#include "ops/transformer/attention_kernel.hpp"
#include "ops/transformer/support.hpp"
#include "rondo/gradient.hpp"

namespace rondo::ops {
namespace {

DTypes attention_dtype(const Inference& node) {
  const DType dtype = node.inputs[0].dtype;
  const DType stored = node.inputs[1].dtype;
  if (!is_float(dtype) || !is_float(stored) || node.inputs[2].dtype != stored ||
      (stored != dtype && size_of(stored) >= size_of(dtype))) {
    refuse(
        "its queries, keys and values are {}, {} and {}; give floats of one dtype, or keys and "
        "values of one that is narrower",
        name_of(dtype), name_of(stored), name_of(node.inputs[2].dtype));
  }
  const DType mask = node.inputs.size() > 3 ? node.inputs[3].dtype : dtype;
  if (mask != dtype && mask != DType::boolean && mask != DType::i64)
    refuse("its mask is {}; give bool, {} or ranges of i64", name_of(mask), name_of(dtype));
  return {dtype};
}

void attention_shape(const Inference& node, std::span<TensorType> results) {
  const Shape& q = node.inputs[0].shape;
  const Shape& k = node.inputs[1].shape;
  const Shape& v = node.inputs[2].shape;
  if (q.rank() != 4 || k.rank() != 4 || v.rank() != 4 ||
      !compatible({q[0], k[0], k[1], k[2], q[3]}, {k[0], v[0], v[1], v[2], k[3]})) {
    refuse(
        "its queries, keys and values are {}, {} and {}; give [batch, queries, heads, depth], "
        "[batch, keys, key heads, depth] and [batch, keys, key heads, any]",
        to_string(node.inputs[0]), to_string(node.inputs[1]), to_string(node.inputs[2]));
  }
  if (q[2] > 0 && (k[2] == 0 || (k[2] > 0 && q[2] % k[2] != 0)))
    refuse("its queries have {} heads, which is no multiple of the keys' {}", q[2], k[2]);
  if (v[3] > work::Attention::most_depth)
    refuse("its values have a depth of {}; the most is {}", v[3], work::Attention::most_depth);
  results[0].shape = {q[0], q[1], q[2], v[3]};
  if (node.inputs.size() < 4) return;
  const TensorType& mask = node.inputs[3];
  if (mask.dtype != DType::i64)
    return check_broadcasts(mask, {mask.dtype, {q[0], q[2], q[1], k[1]}});
  if (!compatible(mask.shape, {q[0], q[1], 2})) {
    refuse("its ranges are {}; give a first key and an end for each query, as {}", to_string(mask),
           to_string(Shape{q[0], q[1], 2}));
  }
}

// Ranges may leave out most of a long cache, and their lengths are not known before the run.
double attention_cost(const Inference& node, std::span<const TensorType> results) {
  const auto keys = static_cast<double>(node.inputs[1].shape[1]);
  const auto elements = static_cast<double>(results[0].shape.count());
  return 1000 + 0.03 * elements * keys;
}

// AttentionGrad takes the gradient by an Attention's result, and then that node's inputs.
Inference forward_of(const Inference& node) {
  return {.attributes = node.attributes, .inputs = node.inputs.subspan(1)};
}

DTypes attention_grad_dtypes(const Inference& node) {
  const DType dtype = attention_dtype(forward_of(node))[0];
  if (node.inputs[0].dtype != dtype) {
    refuse("its gradient is {}, but its queries are {}; give one dtype",
           name_of(node.inputs[0].dtype), name_of(dtype));
  }
  DTypes dtypes{dtype, node.inputs[2].dtype, node.inputs[3].dtype};
  if (!node.attributes.get<bool>("by_mask")) return dtypes;
  if (node.inputs.size() < 5 || node.inputs[4].dtype != dtype)
    refuse("by_mask needs a mask of {}", name_of(dtype));
  dtypes.push_back(dtype);
  return dtypes;
}

void attention_grad_shapes(const Inference& node, std::span<TensorType> results) {
  attention_shape(forward_of(node), results);
  if (!compatible(node.inputs[0].shape, results[0].shape)) {
    refuse("its gradient is {}, but the attention gives {}", to_string(node.inputs[0]),
           to_string(results[0]));
  }
  for (std::size_t index = 0; index < results.size(); ++index)
    results[index].shape = node.inputs[index + 1].shape;
}

double attention_grad_cost(const Inference& node, std::span<const TensorType> /*results*/) {
  return 3 * attention_cost(forward_of(node), node.inputs);
}

// An attention's work, with the tensors that were converted for it.
struct AttentionCall {
  work::Attention work;
  Tensor queries;
  Tensor mask;
};

class AttentionOptions {
 public:
  explicit AttentionOptions(const Attributes& attributes)
      : is_causal_(attributes.get<bool>("is_causal")),
        softcap_(static_cast<float>(attributes.get<double>("softcap"))) {
    if (const double* const given = attributes.find<double>("scale")) scale_ = *given;
  }

  // The queries are the context's input `first`.
  AttentionCall call(KernelContext& context, std::size_t first) const {
    const Tensor& q = context.input(first);
    const Tensor& k = context.input(first + 1);
    const Tensor& v = context.input(first + 2);
    const DType dtype = is_on_gpu(context) ? q.dtype() : DType::f32;
    const double depth = std::max(static_cast<double>(k.shape()[3]), 1.0);
    const Tensor queries = converted(context, q, dtype);
    work::Attention work{.dtype = dtype,
                         .key_dtype = k.dtype(),
                         .batch = q.shape()[0],
                         .queries = q.shape()[1],
                         .keys = k.shape()[1],
                         .heads = q.shape()[2],
                         .key_heads = k.shape()[2],
                         .depth = k.shape()[3],
                         .value_depth = v.shape()[3],
                         .is_causal = is_causal_,
                         .scale = static_cast<float>(scale_.value_or(1 / std::sqrt(depth))),
                         .softcap = softcap_,
                         .q = queries.data(),
                         .k = k.data(),
                         .v = v.data()};

    Tensor mask = context.input_count() > first + 3 ? context.input(first + 3) : Tensor();
    if (mask && mask.dtype() == DType::i64) {
      work.ranges = data_of<work::Attention::Range>(mask);
    } else if (mask) {
      work.mask_is_bool = mask.dtype() == DType::boolean;
      if (!work.mask_is_bool) mask = converted(context, mask, dtype);
      work.mask = mask.data();
      const std::size_t rank = mask.shape().rank();
      const Strides strides = strides_of(mask.shape());
      for (std::size_t axis = 0; axis < rank; ++axis)
        work.mask_strides[4 - rank + axis] = mask.shape()[axis] == 1 ? 0 : strides[axis];
    }
    return {work, queries, mask};
  }

 private:
  bool is_causal_;
  float softcap_;
  std::optional<double> scale_;
};

Kernel attention_kernel(const Attributes& attributes) {
  return [options = AttentionOptions(attributes)](KernelContext& context) {
    const Shape& shape = context.result_type(0).shape;
    if (shape.count() == 0) {
      context.allocate_result(0);
      return;
    }
    AttentionCall call = options.call(context, 0);
    Tensor out = context.allocate(call.work.dtype, shape);
    call.work.out = out.mutable_data();
    is_on_gpu(context) ? launch(context, call.work) : attend_on_cpu(context, call.work);
    set_converted_result(context, 0, out);
  };
}

void launch_attention_grad(KernelContext& context, work::AttentionGrad work) {
  using Stage = work::AttentionGrad::Stage;
  using Statistics = work::AttentionGrad::Statistics;
  constexpr std::int64_t floats_each = sizeof(Statistics) / sizeof(float);
  Tensor statistics =
      context.allocate(DType::f32, {leading_count(context.input(0).shape()), floats_each});
  work.statistics = mutable_data_of<Statistics>(statistics);
  for (const Stage stage : {Stage::queries, Stage::keys_and_values, Stage::mask}) {
    work.stage = stage;
    if (stage != Stage::mask || work.by_mask != nullptr) launch(context, work);
  }
}

Kernel attention_grad_kernel(const Attributes& attributes) {
  const std::size_t results = attributes.get<bool>("by_mask") ? 4 : 3;
  return [options = AttentionOptions(attributes), results](KernelContext& context) {
    if (context.input(0).count() == 0 || context.input(3).count() == 0) {
      for (std::size_t index = 0; index < results; ++index) allocate_zeros(context, index);
      return;
    }
    std::array<Tensor, 4> sums;
    for (std::size_t index = 0; index < results; ++index) {
      sums[index] = context.allocate(DType::f32, context.result_type(index).shape);
      fill_with_zeros(context, sums[index]);
    }
    const AttentionCall call = options.call(context, 1);
    const work::AttentionGrad work{.forward = call.work,
                                   .gradient = data_of<float>(context.input(0)),
                                   .by_queries = mutable_data_of<float>(sums[0]),
                                   .by_keys = mutable_data_of<float>(sums[1]),
                                   .by_values = mutable_data_of<float>(sums[2]),
                                   .by_mask = sums[3] ? mutable_data_of<float>(sums[3]) : nullptr,
                                   .mask_count = sums[3] ? sums[3].count() : 0};
    is_on_gpu(context) ? launch_attention_grad(context, work)
                       : differentiate_attention_on_cpu(context, work);
    for (std::size_t index = 0; index < results; ++index)
      set_converted_result(context, index, sums[index]);
  };
}

void attention_gradient(GradientContext& node) {
  std::vector inputs{node.gradient()};
  for (std::size_t index = 0; index < node.input_count(); ++index)
    inputs.push_back(node.input(index));
  const bool by_mask = node.input_count() > 3 && node.wants(3);
  Attributes attributes = node.attributes();
  attributes.set("by_mask", by_mask);
  const ValueRef gradients = node.add("AttentionGrad", std::move(inputs), std::move(attributes));
  for (std::size_t index = 0; index < (by_mask ? 4 : 3); ++index)
    node.give(index, {gradients.node, index});
}

// The labels of an attention's axes, for a node whose queries are its input `first`.
//
// Equal numbers of blocks keep each head of the queries with the keys' head that it shares, and a
// lone one can serve any share. A causal mask counts the queries from the first, so it needs them
// all.
class AttentionLabels {
 public:
  AttentionLabels(ShardingContext& node, std::size_t first) : node_(node), first_(first) {
    const auto split = node.split(first, 2);
    const bool shares_keys = node.inputs()[first + 1].shape[2] == 1 && split && split->blocks != 1;
    keys_ = shares_keys ? "b___" : "b_h_";
    mask_ = node.inputs().back().dtype == DType::i64 ? "bq_" : "BHQ_";
    if (!knows_heads()) whole_ += 'h';
    if (node.attributes().get<bool>("is_causal")) whole_ += 'q';
  }

  // The gradient of a mask is a partial sum along the axes on which the mask is broadcast, so those
  // must be known.
  void name_axes_of_mask() {
    const Shape& shape = node_.inputs().back().shape;
    mask_ = std::string("bhq_").substr(4 - shape.rank());
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == unknown_extent) whole_ += mask_[axis];
      if (shape[axis] == 1) mask_[axis] = '_';
    }
  }

  // In `pattern`, {0} stands for the labels of the keys or the values, and {1} for the mask's.
  void apply(fmt::format_string<const std::string&, const std::string&> pattern) const {
    std::string labels = fmt::format(pattern, keys_, mask_);
    std::ranges::replace_if(
        labels, [&](char letter) { return std::ranges::count(whole_, std::tolower(letter)) > 0; },
        '_');
    node_.label(labels);
  }

 private:
  // Whether a split of the heads can be seen to fit both the queries and the keys.
  [[nodiscard]] bool knows_heads() const {
    for (std::size_t index = 0; index < node_.inputs().size(); ++index) {
      const TensorType& type = node_.inputs()[index];
      const bool is_mask = index == first_ + 3;
      if (is_mask && (type.dtype == DType::i64 || type.shape.rank() < 3)) continue;
      const std::size_t axis = is_mask ? type.shape.rank() - 3 : 2;
      const auto split = node_.split(index, axis);
      if (split && split->blocks == unknown_extent) return false;
      if (!is_mask && index >= first_ && type.shape[axis] == unknown_extent) return false;
    }
    return true;
  }

  ShardingContext& node_;
  std::size_t first_;
  std::string keys_;
  std::string mask_;
  // The letters of the axes that may not be split.
  std::string whole_;
};

void shard_attention(ShardingContext& node) {
  AttentionLabels(node, 0).apply("bqh_,{0},{0},{1}->bqh_");
}

void shard_attention_grad(ShardingContext& node) {
  AttentionLabels labels(node, 1);
  if (node.attributes().get<bool>("by_mask")) labels.name_axes_of_mask();
  labels.apply("bqh_,bqh_,{0},{0},{1}->bqh_,{0},{0},{1}");
}

}  // namespace

void add_attention_ops(OpRegistry& registry) {
  std::vector attributes{defaulted("is_causal", false), omissible("scale", AttributeKind::number),
                         defaulted("softcap", 0.0)};
  registry.add({
      .name = "Attention",
      .summary = "Gives softmax(scale * queries * keys' + mask) * values, for each head.",
      .min_inputs = 3,
      .max_inputs = 4,
      .attributes = attributes,
      .dtype_rule = attention_dtype,
      .shape_rule = attention_shape,
      .cost = attention_cost,
      .gradient = attention_gradient,
      .decomposition = decompose_attention,
      .sharding = shard_attention,
      .kernels = kernels_everywhere(narrow_floats(), KernelFactory(attention_kernel)),
  });
  attributes.push_back(defaulted("by_mask", false));
  registry.add({
      .name = "AttentionGrad",
      .summary =
          "From the gradient of an Attention and its inputs, those by the queries, the keys, the "
          "values and, with by_mask, the mask.",
      .min_inputs = 4,
      .max_inputs = 5,
      .attributes = attributes,
      .dtype_rule = attention_grad_dtypes,
      .shape_rule = attention_grad_shapes,
      .cost = attention_grad_cost,
      .decomposition = decompose_attention_grad,
      .sharding = shard_attention_grad,
      .kernels = kernels_everywhere({DType::f32}, KernelFactory(attention_grad_kernel)),
  });
}

}  // namespace rondo::ops
