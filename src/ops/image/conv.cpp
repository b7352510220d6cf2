// Conv and ConvTranspose, and the ops for their gradients. Each is linear in its input and in its
// weights, so the gradients of all six are made of the same six.
#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "ops/convert.hpp"
#include "ops/derivative.hpp"
#include "ops/families.hpp"
#include "ops/image/convolution.hpp"
#include "ops/image/window.hpp"
#include "ops/launch.hpp"
#include "ops/product.hpp"
#include "ops/strided.hpp"
#include "ops/support.hpp"
#include "rondo/sharding_rule.hpp"

namespace rondo::ops {
namespace {

// Which of y = conv(x, w) an op gives. The inputs are (x, w, bias?), (gradient, w, like x) and
// (gradient, x, like w).
enum class ConvRole { result, by_input, by_weights };

struct ConvKind {
  [[nodiscard]] std::string name(ConvRole of) const {
    const std::string forward = is_transposed ? "ConvTranspose" : "Conv";
    return forward + (of == ConvRole::result     ? ""
                      : of == ConvRole::by_input ? "Grad"
                                                 : "WeightGrad");
  }
  [[nodiscard]] std::size_t x_input() const {
    return role == ConvRole::result ? 0 : role == ConvRole::by_input ? 2 : 1;
  }
  [[nodiscard]] std::size_t w_input() const { return role == ConvRole::by_weights ? 2 : 1; }

  bool is_transposed;
  ConvRole role;
};

struct ConvLayout {
  /// The convolution has a meaning only if all the extents are known.
  Convolution convolution;
  Shape y;
};

struct ConvOptions {
  ConvOptions(const Attributes& attributes, ConvKind its_kind)
      : kind(its_kind), window(attributes), groups(attributes.get<std::int64_t>("group")) {
    if (groups < 1 || groups > max_tensor_bytes)
      refuse("attribute \"group\" is {}, but must count the groups of channels", groups);
    if (const bool* const given = attributes.find<bool>("packs")) packs = *given;
  }

  [[nodiscard]] ConvLayout lay_out(const TensorType& x, const TensorType& w) const {
    check_is_picture(x);
    if (w.shape.rank() != x.shape.rank()) {
      refuse("its weights are {}, but must have as many axes as its input, {}", to_string(w),
             to_string(x));
    }
    if (w.shape[0] != unknown_extent && w.shape[0] % groups != 0)
      refuse("its weights are {}, whose first axis does not make {} groups", to_string(w), groups);
    std::int64_t grouped = unknown_extent;
    if (w.shape[1] != unknown_extent) grouped = Shape{w.shape[1], groups}.count();
    const std::int64_t channels = kind.is_transposed ? w.shape[0] : grouped;
    if (!compatible({channels}, {x.shape[1]})) {
      refuse("its input is {}, but the weights {} with \"group\" {} need {} channels", to_string(x),
             to_string(w), groups, channels);
    }
    const std::span kernel = spatial_extents(w.shape);
    const auto [slide, y] = kind.is_transposed ? window.transposed_over(x.shape, kernel, grouped)
                                               : window.over(x.shape, kernel, w.shape[0]);
    return {{slide, x.shape[0], groups, w.shape[1], w.shape[0] / groups}, y};
  }

  [[nodiscard]] ConvLayout lay_out(std::span<const TensorType> inputs) const {
    return lay_out(inputs[kind.x_input()], inputs[kind.w_input()]);
  }

  ConvKind kind;
  WindowOptions window;
  std::int64_t groups;
  /// Only a pass gives it.
  bool packs = false;
};

Shape conv_shape(const Inference& node, ConvKind kind) {
  Shape y = ConvOptions(node.attributes, kind).lay_out(node.inputs).y;
  if (kind.role != ConvRole::result) {
    if (compatible(node.inputs[0].shape, y)) return node.inputs[2].shape;
    refuse("its first input is {}, but must have the shape {} of the result of {}",
           to_string(node.inputs[0]), to_string(y), kind.name(ConvRole::result));
  }
  if (node.inputs.size() > 2 && !compatible(node.inputs[2].shape, {y[1]})) {
    refuse("its bias is {}, but must have the shape {}, with an element for each channel",
           to_string(node.inputs[2]), to_string(Shape{y[1]}));
  }
  return y;
}

// A sum of no terms leaves the bias.
void set_to_bias(KernelContext& context, const Tensor& bias, Tensor& out) {
  if (bias) {
    return copy_strided(context, out.shape(), width_of(out.dtype()), bias.data(), {0, 1},
                        out.mutable_data(), strides_of(out.shape()));
  }
  if (is_on_gpu(context)) return launch_zeros(context, out);
  std::fill_n(out.mutable_data(), out.bytes(), std::byte{});
}

// `out` has the dtype in which sums accumulate.
void sum_conv_terms(KernelContext& context, const ConvOptions& options,
                    const ConvolutionExtras& extras, Tensor& out) {
  const ConvKind kind = options.kind;
  const Convolution convolution =
      options.lay_out(context.input(kind.x_input()).type(), context.input(kind.w_input()).type())
          .convolution;
  const bool on_gpu = is_on_gpu(context);
  const DType dtype = on_gpu ? context.input(0).dtype() : out.dtype();
  const Tensor first = converted(context, context.input(0), dtype);
  const Tensor second = converted(context, context.input(1), dtype);
  if (kind.role == ConvRole::by_weights) {
    const auto correlate = on_gpu ? correlate_on_gpu : correlate_on_cpu;
    return correlate(context, convolution, kind.is_transposed ? first : second,
                     kind.is_transposed ? second : first, out);
  }
  const auto convolve = kind.is_transposed == (kind.role == ConvRole::by_input)
                            ? (on_gpu ? convolve_on_gpu : convolve_on_cpu)
                            : (on_gpu ? convolve_back_on_gpu : convolve_back_on_cpu);
  convolve(context, convolution, first, second, extras, out);
}

// `inputs` are those of the op itself, which a fused node follows with others.
void compute_conv(KernelContext& context, const ConvOptions& options, std::size_t inputs,
                  Tensor& out, std::optional<OnFinished> finished = std::nullopt) {
  if (out.count() == 0) return;
  const bool has_bias = options.kind.role == ConvRole::result && inputs > 2;
  const Tensor bias = has_bias ? context.input(2) : Tensor();
  const DType wide = accumulator_of(out.dtype());
  if (context.input(0).count() == 0 || context.input(1).count() == 0) {
    set_to_bias(context, bias, out);
  } else if (wide == out.dtype()) {
    return sum_conv_terms(context, options, {bias, options.packs, finished}, out);
  } else {
    Tensor sums = context.allocate(wide, out.shape());
    sum_conv_terms(context, options, {bias ? converted(context, bias, wide) : bias}, sums);
    convert_into(context, sums, out);
  }
  if (finished) (*finished)(0, out.count());
}

void conv_gradient(GradientContext& node, ConvKind kind) {
  const auto add = [&](ConvRole role, std::vector<ValueRef> inputs) {
    return node.add(kind.name(role), std::move(inputs), node.attributes());
  };
  const ValueRef g = node.gradient();
  const ValueRef first = node.input(0);
  const ValueRef second = node.input(1);
  if (kind.role == ConvRole::by_input) {
    node.give(0, add(ConvRole::result, {g, second}));
    return node.give(1, add(ConvRole::by_weights, {first, g, second}));
  }
  if (kind.role == ConvRole::by_weights) {
    node.give(0, add(ConvRole::result, {second, g}));
    return node.give(1, add(ConvRole::by_input, {first, g, second}));
  }
  node.give(0, add(ConvRole::by_input, {g, second, first}));
  node.give(1, add(ConvRole::by_weights, {g, first, second}));
  if (node.input_count() < 3) return;
  const Term planes = Term(node, g).apply("Reshape", {}, {{"shape", Integers{0, 0, -1}}});
  node.give(2, planes.apply("ReduceSum", {}, {{"axes", Integers{0, 2}}, {"keepdims", false}}));
}

// A share of the channels would not keep the groups whole.
void conv_sharding(ShardingContext& node, ConvKind kind) {
  const bool has_groups = node.attributes().get<std::int64_t>("group") > 1;
  const std::string spatial(node.inputs()[0].shape.rank() - 2, '_');
  const std::string x = (has_groups ? "n_" : "nc") + spatial;
  const std::string y = (has_groups ? "n_" : "nm") + spatial;
  const std::string w = (has_groups ? "__" : kind.is_transposed ? "cm" : "mc") + spatial;
  if (kind.role == ConvRole::by_input) return node.label(fmt::format("{0},{1},{2}->{2}", y, w, x));
  if (kind.role == ConvRole::by_weights)
    return node.label(fmt::format("{0},{1},{2}->{2}", y, x, w));
  node.label(fmt::format("{},{},{}->{}", x, w, y[1], y));
  if (node.inputs().size() > 2) node.adds(2);
}

// With these a chain of elementwise ops is fused with the convolution before it.
OpHooks conv_hooks(ConvKind kind) {
  const auto on_cpu = [kind](const Attributes& attributes, std::size_t inputs) {
    return [options = ConvOptions(attributes, kind), inputs](KernelContext& context, Tensor& out,
                                                             OnFinished finished) {
      compute_conv(context, options, inputs, out, finished);
    };
  };
  const auto on_gpu = [kind](const Attributes& attributes, std::size_t inputs) {
    return [options = ConvOptions(attributes, kind), inputs](KernelContext& context, Tensor& out,
                                                             const Epilogue& epilogue) {
      if (epilogue.bias != nullptr || epilogue.has_relu) return false;
      compute_conv(context, options, inputs, out);
      return true;
    };
  };
  return {.product = on_cpu, .gpu_product = on_gpu, .is_convolution = true};
}

OpDefinition conv_op(ConvKind kind, std::string summary) {
  const bool is_forward = kind.role == ConvRole::result;
  OpDefinition op{.name = kind.name(kind.role),
                  .summary = std::move(summary),
                  .min_inputs = is_forward ? 2U : 3U,
                  .max_inputs = 3,
                  .attributes = window_attributes(),
                  .value_inputs = is_forward ? OpDefinition::any_number : 2,
                  .never_aliases = true};
  op.attributes.push_back(defaulted("group", std::int64_t{1}));
  op.attributes.push_back(omissible("kernel_shape", AttributeKind::integers));
  if (kind.is_transposed) {
    op.attributes.push_back(omissible("output_padding", AttributeKind::integers));
    op.attributes.push_back(omissible("output_shape", AttributeKind::integers));
  }
  op.dtype_rule = [is_forward](const Inference& node) {
    return DTypes{common_dtype(is_forward ? node.inputs : node.inputs.first(2))};
  };
  op.shape_rule = [kind](const Inference& node, std::span<TensorType> results) {
    results[0].shape = conv_shape(node, kind);
  };
  op.cost = [kind](const Inference& node, std::span<const TensorType> results) {
    const ConvLayout layout = ConvOptions(node.attributes, kind).lay_out(node.inputs);
    const Shape& maps = kind.is_transposed ? node.inputs[kind.x_input()].shape : layout.y;
    return 1000 + product_cost(results[0].dtype, maps.count(), layout.convolution.depth());
  };
  op.gradient = [kind](GradientContext& node) { conv_gradient(node, kind); };
  op.sharding = [kind](ShardingContext& node) { conv_sharding(node, kind); };
  op.kernels = kernels_everywhere(float_dtypes(), [kind](const Attributes& attributes) -> Kernel {
    return [options = ConvOptions(attributes, kind)](KernelContext& context) {
      compute_conv(context, options, context.input_count(), context.allocate_result(0));
    };
  });
  if (is_forward && !kind.is_transposed) op.hooks = with_hooks(conv_hooks(kind));
  return op;
}

}  // namespace

void add_conv_ops(OpRegistry& registry) {
  registry.add(conv_op({false, ConvRole::result},
                       "Slides the filters w [M,C/group,...] over the pictures x [N,C,...], and "
                       "adds the bias [M]."));
  registry.add(conv_op({true, ConvRole::result},
                       "Spreads each pixel of x [N,C,...] through the filters w [C,M/group,...], "
                       "and adds the bias [M]."));
  for (const bool is_transposed : {false, true}) {
    const std::string name = is_transposed ? "ConvTranspose" : "Conv";
    registry.add(conv_op({is_transposed, ConvRole::by_input},
                         "From the gradient of a " + name + ", w and x's shape, that by x."));
    registry.add(conv_op({is_transposed, ConvRole::by_weights},
                         "From the gradient of a " + name + ", x and w's shape, that by w."));
  }
}

}  // namespace rondo::ops
