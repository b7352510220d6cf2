// One call in an expression, as a function or a layer sees it: its arguments, and adding its nodes.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "program/expressions/expression_reader.hpp"

namespace rondo {

class FunctionCall {
 public:
  FunctionCall(ExpressionReader& reader, const Expression& call) : reader_(reader), call_(call) {}

  /// Names the arguments, of which the first `needed` must be there. Throws for any other.
  void expect(std::initializer_list<std::string_view> names, std::size_t needed);
  /// Null if the call leaves it out.
  [[nodiscard]] const Expression* find(std::string_view name) const;
  /// `value`, `floats` and `setting` read an argument that is there.
  [[nodiscard]] ValueRef value(std::string_view name) const { return reader_.value(*find(name)); }
  /// Integers and bools become f32.
  [[nodiscard]] ValueRef floats(std::string_view name) const;
  [[nodiscard]] YamlValue setting(std::string_view name) const;
  /// At least 1.
  [[nodiscard]] std::int64_t count(std::string_view name, std::int64_t fallback = 1) const;
  /// One for each of `axes`. A single number stands for all.
  [[nodiscard]] Integers counts(std::string_view name, std::size_t axes, Integers fallback) const;

  [[nodiscard]] ExpressionReader& reader() const noexcept { return reader_; }
  [[nodiscard]] const YamlValue& place() const noexcept { return call_.token; }
  [[nodiscard]] TensorType type(const ValueRef& value) const { return reader_.type(value); }
  /// Throws unless the extent is known before the run. A negative axis counts from the end.
  [[nodiscard]] std::int64_t extent(const ValueRef& value, std::int64_t axis) const;

  ValueRef op(std::string_view name, std::vector<ValueRef> inputs,
              Attributes attributes = {}) const {
    return reader_.add(place(), name,
                       {.inputs = std::move(inputs), .attributes = std::move(attributes)});
  }
  /// A scalar of the dtype of `like`, and where that is.
  [[nodiscard]] ValueRef number(double value, const ValueRef& like) const;

 private:
  ExpressionReader& reader_;
  const Expression& call_;
  std::vector<std::pair<std::string_view, const Expression*>> arguments_;
};

/// What expressions have besides the ops.
struct ExpressionFunction {
  std::string_view name;
  ValueRef (*add)(FunctionCall& call);
  /// Whether it shares its name with an op, which is meant unless the second argument is a number.
  bool needs_number = false;
};

std::span<const ExpressionFunction> plain_functions();
std::span<const ExpressionFunction> layer_functions();

}  // namespace rondo
