// The text of an expression, such as `relu(x @ w + b)`, as a tree.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "program/yaml/document.hpp"

namespace rondo {

struct Expression {
  enum class Kind : std::uint8_t { number, name, text, list, call, operation };

  [[nodiscard]] bool is(Kind wanted) const noexcept { return kind == wanted; }
  /// Whether it is a number, or a list of them at any depth.
  [[nodiscard]] bool is_literal() const noexcept;
  /// As the attribute of a node would be written. Throws for a call or an operation.
  [[nodiscard]] YamlValue as_yaml(Document& document) const;

  Kind kind = Kind::number;
  /// The number, the name or the operator, at its place in the file.
  YamlValue token;
  std::vector<Expression> arguments{};
  /// For an argument that is written as `keyword=value`.
  YamlValue keyword{};
};

/// `params` is the program's mapping of those, or null. Arithmetic on numbers alone is carried out.
/// Throws `invalid_argument`, with the place of the mistake.
Expression parse_expression(Document& document, const YamlValue& written, const YamlValue* params);

/// Whether each number of a literal is written with no point and no exponent.
bool is_written_whole(const Expression& literal);

}  // namespace rondo
