// The functions of expressions that are a few ops, and have no variables.

#include <array>

#include "op/rules.hpp"
#include "program/expressions/call.hpp"

namespace rondo {
namespace {

ValueRef add_float(FunctionCall& call) {
  call.expect({"x"}, 1);
  return call.reader().cast(call.place(), call.value("x"), DType::f32);
}

ValueRef add_flatten(FunctionCall& call) {
  call.expect({"x"}, 1);
  const ValueRef x = call.value("x");
  std::int64_t width = 1;
  for (std::size_t axis = 1; axis < call.type(x).shape.rank(); ++axis)
    width *= call.extent(x, static_cast<std::int64_t>(axis));
  return call.op("Reshape", {x}, {{"shape", Integers{-1, width}}});
}

ValueRef without_last_axis(const FunctionCall& call, const ValueRef& x) {
  return call.op("ReduceSum", {x}, {{"axes", Integers{-1}}, {"keepdims", false}});
}

ValueRef add_squeeze(FunctionCall& call) {
  call.expect({"x"}, 1);
  const ValueRef x = call.value("x");
  if (call.extent(x, -1) == 1) return without_last_axis(call, x);
  call.place().refuse("squeeze drops a last axis of 1, but its input is {}",
                      to_string(call.type(x)));
}

// A column and a row of the same numbers would otherwise broadcast to a square.
std::pair<ValueRef, ValueRef> guess_and_target(FunctionCall& call,
                                               std::optional<std::int64_t> most_classes = {}) {
  call.expect({"x", "target"}, 2);
  ValueRef x = call.floats("x");
  ValueRef target = call.value("target");
  call.reader().note_label_use(call.place(), target, most_classes);
  target = call.reader().cast(call.place(), target, call.type(x).dtype);
  for (const auto& [one, other] : {std::pair(&x, &target), std::pair(&target, &x)}) {
    if (call.type(*one).shape.rank() == call.type(*other).shape.rank() + 1 &&
        call.extent(*one, -1) == 1)
      *one = without_last_axis(call, *one);
  }
  if (compatible(call.type(x).shape, call.type(target).shape)) return {x, target};
  call.place().refuse("{} needs a target of the shape of x, but x is {} and the target {}",
                      call.place().text(), to_string(call.type(x)), to_string(call.type(target)));
}

ValueRef mean_of_each_row(const FunctionCall& call, const ValueRef& x) {
  return call.reader().mean_of_each_row(call.place(), x);
}

// The classes are the last axis. There is a loss for each label, as for each token of a sequence.
ValueRef add_cross_entropy(FunctionCall& call) {
  call.expect({"logits", "label"}, 2);
  const ValueRef logits = call.value("logits");
  const Expression& written = *call.find("label");
  const ValueRef label = written.is_literal() ? call.reader().constant(written, logits, DType::i64)
                                              : call.value("label");
  const Shape shape = call.type(logits).shape;
  if (shape.rank() > 0 && shape[shape.rank() - 1] != unknown_extent)
    call.reader().note_label_use(call.place(), label, call.extent(logits, -1));
  if (shape.rank() <= 2) return call.op("SoftmaxCrossEntropy", {logits, label});
  if (!compatible(Shape(std::span(shape.begin(), shape.end() - 1)), call.type(label).shape)) {
    call.place().refuse(
        "cross_entropy needs a label for each last axis of {}, but the labels are {}",
        to_string(call.type(logits)), to_string(call.type(label)));
  }
  const ValueRef each =
      call.op("SoftmaxCrossEntropy",
              {call.op("Reshape", {logits}, {{"shape", Integers{-1, call.extent(logits, -1)}}}),
               call.op("Reshape", {label}, {{"shape", Integers{-1}}})});
  return call.op("ReshapeLike", {each, label});
}

ValueRef add_mse(FunctionCall& call) {
  const auto [x, target] = guess_and_target(call);
  const ValueRef gap = call.op("Sub", {x, target});
  return mean_of_each_row(call, call.op("Mul", {gap, gap}));
}

ValueRef add_sigmoid_cross_entropy(FunctionCall& call) {
  const auto [x, target] = guess_and_target(call, 2);
  return mean_of_each_row(call,
                          call.op("Sub", {call.op("Softplus", {x}), call.op("Mul", {x, target})}));
}

ValueRef add_pool(FunctionCall& call, std::string_view op) {
  call.expect({"x", "size", "stride"}, 2);
  const ValueRef x = call.floats("x");
  const std::size_t axes = std::max<std::size_t>(call.type(x).shape.rank(), 2) - 2;
  const Integers size = call.counts("size", axes, {});
  return call.op(op, {x}, {{"kernel_shape", size}, {"strides", call.counts("stride", axes, size)}});
}

constexpr std::array<ExpressionFunction, 8> plain_function_table{{
    {"float", add_float},
    {"flatten", add_flatten},
    {"squeeze", add_squeeze},
    {"cross_entropy", add_cross_entropy},
    {"mse", add_mse},
    {"sigmoid_cross_entropy", add_sigmoid_cross_entropy},
    {"max_pool", [](FunctionCall& call) { return add_pool(call, "MaxPool"); }, true},
    {"average_pool", [](FunctionCall& call) { return add_pool(call, "AveragePool"); }, true},
}};

}  // namespace

std::span<const ExpressionFunction> plain_functions() { return plain_function_table; }

}  // namespace rondo
