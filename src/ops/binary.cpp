// Ops that combine two tensors element by element, and Where, which chooses between two.
#include "core/fail.hpp"
#include "op/rules.hpp"
#include "ops/elementwise.hpp"
#include "ops/families.hpp"

namespace rondo::ops {
namespace {

template <Arithmetic Operation>
BinaryLoop loop_of(DType dtype) {
  return arithmetic_loop(Operation, dtype);
}

double division_cost(DType dtype) { return is_integer(dtype) ? 2 : 2 * streaming_cost(dtype); }
double power_cost(DType dtype) { return is_float(dtype) && dtype != DType::f64 ? 4 : 10; }

OpDefinition without_broadcasting(OpDefinition op) {
  op.shape_rule = equal_shapes;
  return op;
}

OpDefinition giving_bool(OpDefinition op) {
  op.dtype_rule = [](const Inference& node) {
    common_dtype(node.inputs);
    return DTypes{DType::boolean};
  };
  return op;
}

OpDefinition where() {
  OpDefinition op = elementwise_op(
      "Where",
      "Gives its second input where its first, a bool, is true, and its third elsewhere, "
      "broadcasting all three.",
      every_dtype(), select_loop);
  op.dtype_rule = [](const Inference& node) {
    if (node.inputs[0].dtype != DType::boolean) {
      refuse("its first input, the condition, is {}; use a comparison or Cast to make it bool",
             to_string(node.inputs[0]));
    }
    return DTypes{common_dtype(node.inputs.subspan(1))};
  };
  return op;
}

}  // namespace

void add_binary_ops(OpRegistry& registry) {
  using enum Arithmetic;
  const DTypes numbers = number_dtypes();
  registry.add(
      elementwise_op("Add", "Gives a + b, broadcasting; integers wrap.", numbers, loop_of<add>));
  registry.add(elementwise_op("Sub", "Gives a - b, broadcasting; integers wrap.", numbers,
                              loop_of<subtract>));
  registry.add(elementwise_op("Mul", "Gives a * b, broadcasting; integers wrap.", numbers,
                              loop_of<multiply>));
  registry.add(elementwise_op(
      "Div", "Gives a / b, broadcasting; integers divide toward zero, and refuse a zero divisor.",
      numbers, loop_of<divide>, division_cost));
  registry.add(elementwise_op("Pow",
                              "Gives a to the power b, broadcasting; integers wrap, cut a negative "
                              "power toward zero, and refuse a negative power of zero.",
                              numbers, power_loop, power_cost));
  registry.add(elementwise_op("Min",
                              "Gives the lesser of a and b, broadcasting, or NaN if either is NaN.",
                              every_dtype(), loop_of<min>));
  registry.add(
      elementwise_op("Max", "Gives the greater of a and b, broadcasting, or NaN if either is NaN.",
                     every_dtype(), loop_of<max>));

  registry.add(without_broadcasting(elementwise_op(
      "ParAdd", "Gives a + b for inputs of one shape, split over the pool when they are large.",
      numbers, loop_of<add>)));
  registry.add(without_broadcasting(elementwise_op(
      "ReluGrad",
      "Gives its first input, a gradient, where its second, the input or result of a Relu with the "
      "same shape, is above 0, and 0 elsewhere.",
      float_dtypes(), relu_gradient_loop)));

  registry.add(
      giving_bool(elementwise_op("Equal", "Gives a == b as bool, broadcasting; NaN equals nothing.",
                                 every_dtype(), equal_loop)));
  registry.add(giving_bool(elementwise_op(
      "Less", "Gives a < b as bool, broadcasting; false if either is NaN.", numbers, less_loop)));
  registry.add(giving_bool(
      elementwise_op("Greater", "Gives a > b as bool, broadcasting; false if either is NaN.",
                     numbers, greater_loop)));
  registry.add(elementwise_op("And", "Gives whether both bools are true, broadcasting.",
                              {DType::boolean}, loop_of<min>));
  registry.add(elementwise_op("Or", "Gives whether either bool is true, broadcasting.",
                              {DType::boolean}, loop_of<max>));
  registry.add(where());
}

}  // namespace rondo::ops
