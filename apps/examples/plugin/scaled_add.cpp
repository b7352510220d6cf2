// A plug-in with one op: a + scale * b, for inputs of one shape.
//
//   rondo run --load build/lib/libscaled_add.so apps/examples/plugin/scaled_add.yaml
#include <rondo/gradient.hpp>
#include <rondo/plugin.hpp>
#include <rondo/status.hpp>

namespace {

// Some extents may not be known yet. The rule is then called again as the node runs.
void shape_rule(const rondo::Inference& node, std::span<rondo::TensorType> results) {
  const rondo::Shape& a = node.inputs[0].shape;
  const rondo::Shape& b = node.inputs[1].shape;
  if (!compatible(a, b)) {
    throw rondo::Error(rondo::Code::invalid_argument,
                       "its inputs need one shape, not " + to_string(a) + " and " + to_string(b));
  }
  results[0].shape = a;
}

template <class T>
rondo::Kernel make_kernel(const rondo::Attributes& attributes) {
  return [scale = static_cast<T>(attributes.get<double>("scale"))](rondo::KernelContext& context) {
    const std::span a = context.input(0).elements<T>();
    const std::span b = context.input(1).elements<T>();
    const std::span sum = context.allocate_result_in_place(0).mutable_elements<T>();
    // At half a nanosecond an element, large inputs are split over the pool.
    context.shard(std::ssize(sum), 0.5, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t at = begin; at < end; ++at) sum[at] = a[at] + scale * b[at];
    });
  };
}

void gradient(rondo::GradientContext& node) {
  const rondo::ValueRef scale =
      node.constant(node.attributes().get<double>("scale"), node.input(1));
  node.give(0, node.gradient());
  node.give(1, node.add("Mul", {node.gradient(), scale}));
}

rondo::OpDefinition scaled_add() {
  return {.name = "ScaledAdd",
          .summary = "Gives a + scale * b for inputs of one shape.",
          .version = 1,
          .min_inputs = 2,
          .max_inputs = 2,
          .attributes = {{.name = "scale", .kind = rondo::AttributeKind::number, .fallback = 1.0}},
          .shape_rule = shape_rule,
          .gradient = gradient,
          .kernels = {{.dtypes = {rondo::DType::f32}, .make = make_kernel<float>},
                      {.dtypes = {rondo::DType::f64}, .make = make_kernel<double>}},
          .is_elementwise = true};
}

}  // namespace

RONDO_PLUGIN(scaled_add());
