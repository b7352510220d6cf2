// Ops that take one tensor, element by element.
#include <algorithm>
#include <string>

#include "core/fail.hpp"
#include "ops/elementwise.hpp"
#include "ops/families.hpp"

namespace rondo::ops {
namespace {

double function_cost(DType dtype) { return dtype == DType::f64 ? 6 : 0.4 + streaming_cost(dtype); }

void pass_on(KernelContext& context) { context.set_result(0, context.input(0)); }

OpDefinition identity() {
  return {.name = "Identity",
          .summary = "Gives its input, without a copy.",
          .min_inputs = 1,
          .max_inputs = 1,
          .cost = [](const Inference&, std::span<const TensorType>) { return 0.0; },
          .kernels = {cpu_kernel(every_dtype(), pass_on)}};
}

OpDefinition cast() {
  OpDefinition op{
      .name = "Cast",
      .summary =
          "Converts to the dtype `to`: to a float it rounds to nearest, between integers it wraps, "
          "from a float to an integer it cuts toward zero and holds to the range (NaN gives 0), "
          "and to bool it tests for other than zero.",
      .min_inputs = 1,
      .max_inputs = 1,
      .attributes = {required("to", AttributeKind::dtype)},
      .dtype_rule = [](const Inference& node) { return DTypes{node.attributes.get<DType>("to")}; },
      .kernel_dtype_input = 0};
  for (const DType from : all_dtypes) {
    op.kernels.push_back(cpu_kernel({from}, [from](const Attributes& attributes) -> Kernel {
      const DType to = attributes.get<DType>("to");
      if (to == from) return pass_on;
      return elementwise_kernel(cast_loop(from, to),
                                std::max(streaming_cost(from), streaming_cost(to)));
    }));
  }
  return op;
}

Kernel assert_kernel(const Attributes& attributes) {
  return [message = attributes.get<std::string>("message")](KernelContext& context) {
    const Tensor& input = context.input(0);
    const std::span flags = input.elements<bool>();
    const auto found = std::ranges::find(flags, false);
    if (found != flags.end()) {
      if (flags.size() == 1) fail(Code::failed_precondition, "{}", message);
      fail(Code::failed_precondition, "{} (element {} of {} is false)", message,
           found - flags.begin(), to_string(input.type()));
    }
    pass_on(context);
  };
}

OpDefinition assertion() {
  return {.name = "Assert",
          .summary =
              "Passes its bool input on, or fails with `failed_precondition` and `message` if an "
              "element is false.",
          .min_inputs = 1,
          .max_inputs = 1,
          .attributes = {defaulted("message", std::string("the assertion does not hold"))},
          .kernels = {cpu_kernel({DType::boolean}, assert_kernel)}};
}

}  // namespace

void add_unary_ops(OpRegistry& registry) {
  registry.add(identity());
  registry.add(cast());
  registry.add(assertion());
  registry.add(
      elementwise_op("Not", "Gives the opposite of each bool.", {DType::boolean}, not_loop));

  const DTypes numbers = number_dtypes();
  registry.add(elementwise_op("Neg", "Gives -x; integers wrap.", numbers, negate_loop));
  registry.add(elementwise_op("Abs", "Gives |x|; the lowest signed integer wraps to itself.",
                              numbers, abs_loop));
  registry.add(elementwise_op(
      "Relu", "Gives 0 where x is at most 0, and x elsewhere, NaN included.", numbers, relu_loop));

  const auto add_function = [&](const char* name, const char* summary, UnaryLoop (*find)(DType)) {
    registry.add(elementwise_op(name, summary, float_dtypes(), find, function_cost));
  };
  add_function("Exp", "Gives e to the power x.", exp_loop);
  add_function("Log", "Gives the natural logarithm: -inf at zero, and NaN below it.", log_loop);
  add_function("Sqrt", "Gives the square root, or NaN below zero.", sqrt_loop);
  add_function("Sigmoid", "Gives 1 / (1 + exp(-x)).", sigmoid_loop);
  add_function("Tanh", "Gives the hyperbolic tangent.", tanh_loop);
  add_function("Erf", "Gives the error function.", erf_loop);
}

}  // namespace rondo::ops
