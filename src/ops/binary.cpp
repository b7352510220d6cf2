// Ops that combine two tensors element by element, and Where, which chooses between two.
#include <utility>

#include "core/fail.hpp"
#include "op/rules.hpp"
#include "ops/derivative.hpp"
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

// What the gradient rule of y = f(a, b) works from; `g` is the gradient of y.
struct Operands {
  Term g;
  Term a;
  Term b;
  Term y;
};
using Partial = Term (*)(const Operands&);

// Each partial gives a gradient in the result's shape.
GradientRule binary_rule(Partial by_a, Partial by_b) {
  return [=](GradientContext& node) {
    const Operands terms{{node, node.gradient()},
                         {node, node.input(0)},
                         {node, node.input(1)},
                         {node, node.result(0)}};
    if (node.wants(0)) node.give(0, node.sum_like(by_a(terms), terms.a));
    if (node.wants(1)) node.give(1, node.sum_like(by_b(terms), terms.b));
  };
}

Term unchanged(const Operands& at) { return at.g; }
Term times_a(const Operands& at) { return at.g * at.a; }
Term times_b(const Operands& at) { return at.g * at.b; }
Term by_dividend(const Operands& at) { return at.g / at.b; }
Term by_divisor(const Operands& at) { return -(at.g * (at.y / at.b)); }

// a^0 is constant: the factor b wins over an infinite power, in every higher derivative too.
Term power_by_base(const Operands& at) {
  return at.g * (at.b * at.a.apply("Pow", {at.b - at.b.number(1)}));
}

// 0^b counts as constant.
Term power_by_exponent(const Operands& at) {
  const Term base = at.a.apply("Equal", {at.a.number(0)}).apply("Where", {at.a.number(1), at.a});
  return at.g * (at.y * base.apply("Log"));
}

// All of `g` where `one` is below `other`, and half of it where they tie.
Term where_less(const Term& g, const Term& one, const Term& other) {
  const Term rest = one.apply("Equal", {other}).apply("Where", {g * g.number(0.5), g.number(0)});
  return one.apply("Less", {other}).apply("Where", {g, rest});
}
Term where_a_is_less(const Operands& at) { return where_less(at.g, at.a, at.b); }
Term where_b_is_less(const Operands& at) { return where_less(at.g, at.b, at.a); }

void where_gradient(GradientContext& node) {
  const Term g(node, node.gradient());
  const Term zero = g.number(0);
  const Term condition(node, node.input(0));
  node.give(1, node.sum_like(condition.apply("Where", {g, zero}), node.input(1)));
  node.give(2, node.sum_like(condition.apply("Where", {zero, g}), node.input(2)));
}

void relu_grad_gradient(GradientContext& node) {
  node.give(0, node.add("ReluGrad", {node.gradient(), node.input(1)}));
}

OpDefinition where() {
  OpDefinition op = elementwise_op(
      "Where",
      "Gives its second input where its first, a bool, is true, and its third elsewhere, "
      "broadcasting all three.",
      every_dtype(), select_loop, work::Function::select);
  op.dtype_rule = [](const Inference& node) {
    if (node.inputs[0].dtype != DType::boolean) {
      refuse("its first input, the condition, is {}; use a comparison or Cast to make it bool",
             to_string(node.inputs[0]));
    }
    return DTypes{common_dtype(node.inputs.subspan(1))};
  };
  op.gradient = where_gradient;
  return op;
}

}  // namespace

void add_binary_ops(OpRegistry& registry) {
  using enum Arithmetic;
  const DTypes numbers = number_dtypes();
  const auto add_op = [&](OpDefinition op, Partial by_a, Partial by_b) {
    registry.add(with_gradient(std::move(op), binary_rule(by_a, by_b)));
  };
  add_op(elementwise_op("Add", "Gives a + b, broadcasting; integers wrap.", numbers, loop_of<add>,
                        work::Function::add),
         unchanged, unchanged);
  add_op(elementwise_op("Sub", "Gives a - b, broadcasting; integers wrap.", numbers,
                        loop_of<subtract>, work::Function::subtract),
         unchanged, [](auto& at) { return -at.g; });
  add_op(elementwise_op("Mul", "Gives a * b, broadcasting; integers wrap.", numbers,
                        loop_of<multiply>, work::Function::multiply),
         times_b, times_a);
  add_op(elementwise_op(
             "Div",
             "Gives a / b, broadcasting; integers divide toward zero, and refuse a zero divisor.",
             numbers, loop_of<divide>, work::Function::divide, division_cost),
         by_dividend, by_divisor);
  add_op(elementwise_op("Pow",
                        "Gives a to the power b, broadcasting; integers wrap, cut a negative "
                        "power toward zero, and refuse a negative power of zero.",
                        numbers, power_loop, work::Function::power, power_cost),
         power_by_base, power_by_exponent);
  add_op(
      elementwise_op("Min", "Gives the lesser of a and b, broadcasting, or NaN if either is NaN.",
                     every_dtype(), loop_of<min>, work::Function::min),
      where_a_is_less, where_b_is_less);
  add_op(
      elementwise_op("Max", "Gives the greater of a and b, broadcasting, or NaN if either is NaN.",
                     every_dtype(), loop_of<max>, work::Function::max),
      where_b_is_less, where_a_is_less);

  add_op(
      without_broadcasting(elementwise_op(
          "ParAdd", "Gives a + b for inputs of one shape, split over the pool when they are large.",
          numbers, loop_of<add>, work::Function::add)),
      unchanged, unchanged);
  registry.add(
      with_gradient(without_broadcasting(elementwise_op(
                        "ReluGrad",
                        "Gives its first input, a gradient, where its second, the input or result "
                        "of a Relu with the same shape, is above 0, and 0 elsewhere.",
                        float_dtypes(), relu_gradient_loop, work::Function::relu_gradient)),
                    relu_grad_gradient));
  add_op(elementwise_op("MulGrad",
                        "Gives a * b, broadcasting, but 0 where either is 0, even beside an "
                        "infinity or a NaN.",
                        float_dtypes(), mul_gradient_loop, work::Function::mul_gradient),
         times_b, times_a);
  add_op(elementwise_op(
             "DivGrad", "Gives a / b, broadcasting, but 0 where a is 0, even if b is 0 or NaN.",
             float_dtypes(), div_gradient_loop, work::Function::div_gradient, division_cost),
         by_dividend, by_divisor);

  registry.add(
      giving_bool(elementwise_op("Equal", "Gives a == b as bool, broadcasting; NaN equals nothing.",
                                 every_dtype(), equal_loop, work::Function::equal)));
  registry.add(giving_bool(
      elementwise_op("Less", "Gives a < b as bool, broadcasting; false if either is NaN.", numbers,
                     less_loop, work::Function::less)));
  registry.add(giving_bool(
      elementwise_op("Greater", "Gives a > b as bool, broadcasting; false if either is NaN.",
                     numbers, greater_loop, work::Function::greater)));
  registry.add(elementwise_op("And", "Gives whether both bools are true, broadcasting.",
                              {DType::boolean}, loop_of<min>, work::Function::min));
  registry.add(elementwise_op("Or", "Gives whether either bool is true, broadcasting.",
                              {DType::boolean}, loop_of<max>, work::Function::max));
  registry.add(where());
}

}  // namespace rondo::ops
