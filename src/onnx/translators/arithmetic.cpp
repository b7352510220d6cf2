// Elementwise arithmetic, comparisons and casts, and matrix products.
#include <limits>

#include "onnx/translators/families.hpp"

namespace rondo::importing {
namespace {

Term fold_inputs(Call& call, const char* op) {
  Term result = call.input(0);
  for (std::size_t place = 1; place < call.input_count(); ++place)
    result = apply_op(op, {result, call.input(place)});
  return result;
}

// The exponent may have another dtype than the base, whose dtype the result has.
Term power(Call& call) {
  const Term base = call.input(0);
  const Term exponent = call.input(1);
  if (exponent.type().shape == Shape{}) {
    if (exponent.scalar() == 2.0) return base * base;
    if (exponent.scalar() == 3.0) return base * base * base;
  }
  DType common = base.dtype();
  if (exponent.dtype() != common)
    common = is_float(common) || is_float(exponent.dtype()) ? DType::f64 : DType::i64;
  if (base.dtype() == DType::f32 && exponent.known()) common = DType::f32;
  const Term wide = cast(base, common);
  return cast(apply_op("Pow", {wide, cast(exponent, common)}), base.dtype());
}

// From opset 29, the left factor may have any rank, and its leading axes stay.
Term gemm(Call& call) {
  const Term a = call.input(0);
  if (call.opset() < 29 || a.rank() == 2) return translate_as_is(call)[0];
  if (call.flag("transA")) unsupported("attribute \"transA\" for {}", to_string(a.type()));
  const Term b = call.flag("transB") ? transpose(call.input(1), {1, 0}) : call.input(1);
  const auto times = [&](const Term& x, const char* attribute) {
    const double factor = call.number(attribute, 1);
    if (factor != 1 && !is_float(x.dtype()))
      unsupported("attribute \"{}\" for integers", attribute);
    return factor == 1 ? x : x * factor;
  };
  const Term product = times(apply_op("MatMul", {a, b}), "alpha");
  const Term c = call.optional_input(2);
  return call.number("beta", 1) != 0 && c ? product + times(c, "beta") : product;
}

Term sign(Call& call) {
  const Term x = call.input(0);
  const Term zero = number(x, 0);
  const Term one = number(x, 1);
  const Term if_not_positive = where(less(x, zero), -one, x);
  return where(less(zero, x), one, if_not_positive);
}

Term is_infinite(Call& call) {
  const Term x = call.input(0);
  const auto test = [&](const char* attribute, double infinity) {
    const double never = std::numeric_limits<double>::quiet_NaN();
    return equal(x, number(x, call.flag(attribute, true) ? infinity : never));
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return apply_op("Or", {test("detect_positive", infinity), test("detect_negative", -infinity)});
}

Term clip(Call& call) {
  Term x = call.input(0);
  const auto bound = [&](const char* attribute, std::size_t place) {
    const auto* const given = call.find<double>(attribute);
    return given != nullptr ? number(x, *given) : call.optional_input(place);
  };
  if (const Term low = bound("min", 1)) x = at_least(x, low);
  if (const Term high = bound("max", 2)) x = at_most(x, high);
  return x;
}

Term cast_to(Call& call, DType to) {
  // These attributes are for floats of 8 bits.
  call.ignore({"saturate", "round_mode"});
  return cast(call.input(0), to);
}

Term or_equal(Call& call, const char* comparison) {
  const Terms both{call.input(0), call.input(1)};
  return apply_op("Or", {apply_op(comparison, both), apply_op("Equal", both)});
}

// The bits that both have, found one by one along a new last axis.
Term common_bits(const Term& left, const Term& right) {
  if (!is_integer(left.dtype()) || right.dtype() != left.dtype())
    refuse("it needs integers of one dtype");
  const auto width = static_cast<std::int64_t>(8 * size_of(left.dtype()));
  const Term places = cast(iota(index(left, width)), DType::u64);
  const Term weights = apply_op("Pow", {number(places, 2), places});
  const auto bits_of = [&](const Term& x) {
    return apply_op("Mod", {unsqueeze(cast(x, DType::u64), {-1}) / weights, number(places, 2)});
  };
  const Term bits = bits_of(left);
  return cast(reduce("ReduceSum", bits * bits_of(right) * weights, {-1}, false), left.dtype());
}

// Or is the sum with the common bits counted once, and Xor with them not counted.
Term sum_less_common_bits(Call& call, double times) {
  const Term sum = call.input(0) + call.input(1);
  return sum - common_bits(call.input(0), call.input(1)) * times;
}

}  // namespace

void add_arithmetic_translators(Translators& all) {
  add_as_is(all, {"Abs",      "Acos", "Acosh", "Add",    "And", "Asin",  "Asinh", "Atan", "Atanh",
                  "BitShift", "Ceil", "Cos",   "Cosh",   "Div", "Equal", "Erf",   "Exp",  "Floor",
                  "Greater",  "Less", "Log",   "MatMul", "Mod", "Mul",   "Neg",   "Not",  "Or",
                  "Round",    "Sin",  "Sinh",  "Sqrt",   "Sub", "Tan",   "Where"});
  all["Identity"] = one_output([](Call& call) { return call.input(0); });
  all["Cast"] = one_output([](Call& call) { return cast_to(call, call.dtype("to")); });
  all["CastLike"] = one_output([](Call& call) { return cast_to(call, call.input(1).dtype()); });
  all["Sum"] = one_output([](Call& call) { return fold_inputs(call, "Add"); });
  all["Max"] = one_output([](Call& call) { return fold_inputs(call, "Max"); });
  all["Min"] = one_output([](Call& call) { return fold_inputs(call, "Min"); });
  all["Mean"] = one_output([](Call& call) {
    return fold_inputs(call, "Add") / static_cast<double>(call.input_count());
  });
  all["Reciprocal"] =
      one_output([](Call& call) { return number(call.input(0), 1) / call.input(0); });
  all["Gemm"] = one_output(gemm);
  all["Pow"] = one_output(power);
  all["Sign"] = one_output(sign);
  all["Clip"] = one_output(clip);
  all["IsInf"] = one_output(is_infinite);
  all["IsNaN"] =
      one_output([](Call& call) { return negation(equal(call.input(0), call.input(0))); });
  all["Xor"] = one_output([](Call& call) { return negation(equal(call.input(0), call.input(1))); });
  all["GreaterOrEqual"] = one_output([](Call& call) { return or_equal(call, "Greater"); });
  all["LessOrEqual"] = one_output([](Call& call) { return or_equal(call, "Less"); });
  all["BitwiseNot"] = one_output([](Call& call) { return -call.input(0) - 1; });
  all["BitwiseAnd"] =
      one_output([](Call& call) { return common_bits(call.input(0), call.input(1)); });
  all["BitwiseOr"] = one_output([](Call& call) { return sum_less_common_bits(call, 1); });
  all["BitwiseXor"] = one_output([](Call& call) { return sum_less_common_bits(call, 2); });
}

}  // namespace rondo::importing
