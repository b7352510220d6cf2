// The operators of expressions. Unlike ops, they convert their operands as people expect of `/`.

#include <algorithm>
#include <array>

#include "program/expressions/expression_reader.hpp"
#include "program/reader/graph_reader.hpp"

namespace rondo {
namespace {

struct Operator {
  enum class Operands : std::uint8_t { any, numbers, floats };

  std::string_view sign;
  std::string_view op;
  Operands operands = Operands::any;
};

constexpr std::array<Operator, 15> operator_table{{
    {"+", "Add", Operator::Operands::numbers},
    {"-", "Sub", Operator::Operands::numbers},
    {"*", "Mul", Operator::Operands::numbers},
    {"%", "Mod", Operator::Operands::numbers},
    {"**", "Pow", Operator::Operands::numbers},
    {"@", "MatMul", Operator::Operands::numbers},
    {"/", "Div", Operator::Operands::floats},
    {"==", "Equal"},
    {"!=", "Equal"},
    {"<", "Less"},
    {"<=", "Less"},
    {">", "Greater"},
    {">=", "Greater"},
    {"and", "And"},
    {"or", "Or"},
}};

const Operator& operator_of(const Expression& expression) {
  return *std::ranges::find(operator_table, expression.token.text(), &Operator::sign);
}

bool has_sign(DType dtype) { return name_of(dtype)[0] == 'i'; }

// One that holds the values of both, except that a float holds any integer. Where there is none,
// the op refuses them.
DType common_dtype(DType one, DType other) {
  if (size_of(one) < size_of(other) || one == DType::boolean) std::swap(one, other);
  if (one == other || other == DType::boolean) return one;
  if (is_float(one) != is_float(other)) return is_float(one) ? one : other;
  if (is_float(one)) return size_of(one) > size_of(other) ? one : DType::f32;
  const bool holds_other = size_of(one) > size_of(other) && (has_sign(one) || !has_sign(other));
  return holds_other ? one : DType::i64;
}

// Arithmetic on pixels or bools must not wrap around.
DType dtype_for(Operator::Operands operands, DType given) {
  if (is_float(given) || operands == Operator::Operands::any) return given;
  if (operands == Operator::Operands::floats) return DType::f32;
  return size_of(given) < size_of(DType::i32) ? DType::i32 : given;
}

}  // namespace

std::pair<ValueRef, ValueRef> ExpressionReader::operands_of(const Expression& expression) {
  std::array<std::optional<ValueRef>, 2> values;
  std::optional<DType> dtype;
  std::optional<ValueRef> beside;
  Operator::Operands operands = operator_of(expression).operands;
  for (std::size_t side = 0; side < 2; ++side) {
    const Expression& operand = expression.arguments[side];
    if (operand.is_literal()) {
      using enum Operator::Operands;
      operands = std::max(operands, is_written_whole(operand) ? numbers : floats);
      continue;
    }
    beside = values[side] = value(operand);
    dtype = common_dtype(dtype.value_or(type(*beside).dtype), type(*beside).dtype);
  }
  const DType wanted = dtype_for(operands, dtype.value_or(DType::i64));
  const auto converted = [&](std::size_t side) {
    return values[side] ? cast(expression.token, *values[side], wanted)
                        : constant(expression.arguments[side], beside, wanted);
  };
  const ValueRef left = converted(0);
  return {left, converted(1)};
}

ValueRef ExpressionReader::operation(const Expression& expression) {
  const YamlValue& sign = expression.token;
  if (expression.arguments.size() == 1) {
    const ValueRef operand = value(expression.arguments[0]);
    if (sign.text() == "not") return add(sign, "Not", {.inputs = {operand}});
    const DType dtype = dtype_for(Operator::Operands::numbers, type(operand).dtype);
    return add(sign, "Neg", {.inputs = {cast(sign, operand, dtype)}});
  }
  const auto [left, right] = operands_of(expression);
  const ValueRef result = add(sign, operator_of(expression).op, {.inputs = {left, right}});
  if (sign.text() != "@") check_rows_meet_rows(expression, result, {left, right});
  if (sign.text() == "!=") return add(sign, "Not", {.inputs = {result}});
  if (sign.text() != "<=" && sign.text() != ">=") return result;
  return add(sign, "Or", {.inputs = {result, add(sign, "Equal", {.inputs = {left, right}})}});
}

// A model's column of guesses, less a row of targets, would train in silence on every pair of them.
void ExpressionReader::check_rows_meet_rows(const Expression& expression, const ValueRef& result,
                                            std::pair<ValueRef, ValueRef> operands) const {
  const auto unknowns = [&](const ValueRef& value) {
    const Shape shape = type(value).shape;
    return std::ranges::count(shape, unknown_extent);
  };
  if (graph_.fields().empty() ||
      unknowns(result) <= std::max(unknowns(operands.first), unknowns(operands.second)))
    return;
  expression.token.refuse(
      "{} {} {} would pair each row with every other; drop a last axis of 1 with squeeze, or if "
      "that is meant, call {}(...)",
      to_string(type(operands.first)), expression.token.text(), to_string(type(operands.second)),
      operator_of(expression).op);
}

}  // namespace rondo
