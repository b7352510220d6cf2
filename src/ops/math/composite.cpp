// The ops on single elements that are defined by others, and fuse as those do.
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "ops/derivative.hpp"
#include "ops/elementwise.hpp"
#include "ops/families.hpp"
#include "rondo/decomposition.hpp"

namespace rondo::ops {
namespace {

using Results = std::vector<ValueRef>;

DType first_dtype(const Decomposition& node) { return node.types(node.inputs[0])[0].dtype; }

DType float_input(const Inference& node) {
  if (!is_float(node.inputs[0].dtype))
    refuse("its input is {}; use Cast to make it a float", to_string(node.inputs[0]));
  return node.inputs[0].dtype;
}

Results decompose_gelu(Decomposition& node) {
  const bool is_exact = node.attributes.get<std::string>("approximate") == "none";
  return {node.add(is_exact ? "GeluErf" : "GeluTanh", {node.inputs[0]})};
}

DTypes mod_dtype(const Inference& node) {
  const DType dtype = common_dtype(node.inputs);
  if (dtype == DType::boolean) refuse("it is not defined for bool; use Cast to get numbers");
  return {dtype};
}

Results decompose_mod(Decomposition& node) {
  const ValueRef a = node.inputs[0];
  const ValueRef b = node.inputs[1];
  const ValueRef rest = is_float(first_dtype(node))
                            ? node.add("FMod", {a, b})
                            : node.add("Sub", {a, node.add("Mul", {node.add("Div", {a, b}), b})});
  if (node.attributes.get<bool>("fmod")) return {rest};
  const ValueRef zero = node.constant(0, a);
  const auto straddle_zero = [&](const ValueRef& below, const ValueRef& above) {
    return node.add("And", {node.add("Less", {below, zero}), node.add("Greater", {above, zero})});
  };
  const ValueRef signs_differ = node.add("Or", {straddle_zero(rest, b), straddle_zero(b, rest)});
  return {node.add("Where", {signs_differ, node.add("Add", {rest, b}), rest})};
}

DTypes bit_shift_dtype(const Inference& node) {
  const DType dtype = common_dtype(node.inputs);
  if (dtype < DType::u8 || dtype > DType::u64)
    refuse("its inputs are {}; use Cast to make them unsigned integers", name_of(dtype));
  return {dtype};
}

Results decompose_bit_shift(Decomposition& node) {
  const ValueRef x = node.inputs[0];
  // The factor wraps to 0 for a shift of the dtype's whole width, or more.
  const ValueRef factor = node.add("Pow", {node.constant(2, x), node.inputs[1]});
  if (node.attributes.get<std::string>("direction") == "LEFT")
    return {node.add("Mul", {x, factor})};
  const ValueRef one = node.constant(1, x);
  const ValueRef quotient = node.add("Div", {x, node.add("Max", {factor, one})});
  return {node.add("Mul", {quotient, node.add("Min", {factor, one})})};
}

DTypes dropout_dtypes(const Inference& node) {
  const double ratio = node.attributes.get<double>("ratio");
  if (ratio >= 0 && ratio < 1) return {float_input(node), DType::boolean};
  refuse("attribute \"ratio\" is {}; it must be at least 0 and below 1", ratio);
}

double dropped_share(const Attributes& attributes) {
  return attributes.get<bool>("training_mode") ? attributes.get<double>("ratio") : 0;
}

Results decompose_dropout(Decomposition& node) {
  const ValueRef x = node.inputs[0];
  const double ratio = dropped_share(node.attributes);
  if (ratio == 0) {
    const Attributes yes{{"dtype", DType::boolean}, {"value", Tensor::scalar(true)}};
    return {x, node.add("ExpandLike", {node.add("Constant", {}, yes), x})};
  }
  const ValueRef drawn =
      node.add("RandomUniformLike", {x}, {{"seed", node.attributes.get<std::int64_t>("seed")}});
  const ValueRef keeps = node.add("Not", {node.add("Less", {drawn, node.constant(ratio, drawn)})});
  // In 16 bits the scale itself would be rounded, which biases every element the same way.
  const DType dtype = first_dtype(node);
  const auto cast = [&](const ValueRef& value, DType to) {
    return size_of(dtype) > 2 ? value : node.add("Cast", {value}, {{"to", to}});
  };
  const ValueRef wide = cast(x, DType::f32);
  const ValueRef scaled = node.add("Mul", {wide, node.constant(1 / (1 - ratio), wide)});
  return {node.add("Where", {keeps, cast(scaled, dtype), node.constant(0, x)}), keeps};
}

void dropout_gradient(GradientContext& node) {
  const Term g(node, node.gradient());
  const Term scaled = g * g.number(1 / (1 - dropped_share(node.attributes())));
  node.give(0, node.add("Where", {node.result(1), scaled, g.number(0)}));
}

OpDefinition broadcasting_pair(OpDefinition op) {
  op.min_inputs = op.max_inputs = 2;
  op.shape_rule = broadcast_inputs;
  op.is_elementwise = true;
  return op;
}

}  // namespace

void add_composite_ops(OpRegistry& registry) {
  registry.add({
      .name = "Gelu",
      .summary = "Gives GeluErf of x, or GeluTanh if `approximate` is tanh.",
      .min_inputs = 1,
      .max_inputs = 1,
      .attributes = {{.name = "approximate",
                      .kind = AttributeKind::text,
                      .fallback = std::string("none"),
                      .choices = {"none", "tanh"}}},
      .dtype_rule = [](const Inference& node) { return DTypes{float_input(node)}; },
      .decomposition = decompose_gelu,
      .is_elementwise = true,
  });
  registry.add(broadcasting_pair({
      .name = "Mod",
      .summary = "Gives the remainder of a / b, broadcasting, with the sign of b, or with `fmod` "
                 "that of a; integers refuse a zero divisor.",
      .attributes = {defaulted("fmod", false)},
      .dtype_rule = mod_dtype,
      .decomposition = decompose_mod,
      .may_fail = for_integers,
  }));
  registry.add(broadcasting_pair({
      .name = "BitShift",
      .summary = "Moves the bits of the unsigned integer a by b places to the LEFT or the RIGHT, "
                 "broadcasting.",
      .attributes =
          {{.name = "direction", .kind = AttributeKind::text, .choices = {"LEFT", "RIGHT"}}},
      .dtype_rule = bit_shift_dtype,
      .decomposition = decompose_bit_shift,
  }));
  registry.add({
      .name = "Dropout",
      .summary =
          "In `training_mode`, zeroes each element with the chance `ratio` and scales up the "
          "others; the second result is true for those that it keeps.",
      .min_inputs = 1,
      .max_inputs = 1,
      .attributes = {defaulted("ratio", 0.5), defaulted("training_mode", false),
                     with_role(defaulted("seed", std::int64_t{0}), AttributeRole::seed)},
      .dtype_rule = dropout_dtypes,
      .gradient = dropout_gradient,
      .decomposition = decompose_dropout,
      .rank_use = RankUse::used,
  });
}

}  // namespace rondo::ops
