// A template as a tree: the part of Jinja that the chat templates of the Llama family use.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "generate/jinja/value.hpp"

namespace rondo::jinja {

struct Expression {
  enum class Kind {
    literal,
    variable,
    list,
    /// Keys and values in turn.
    dict,
    /// The subject, and the key or the attribute's name.
    item,
    /// The subject, the start, the stop and the step.
    slice,
    negation,
    /// `and` or `or`, which may skip the second operand.
    logical,
    binary,
    /// The value if true, the condition, and the value if false.
    conditional,
    function,
    /// `method`, `filter` and `test` have their subject as the first operand.
    method,
    filter,
    test,
  };

  Kind kind = Kind::literal;
  /// Of the variable, the operator, or what is called.
  std::string name;
  std::vector<Expression> operands;
  Value literal;
  /// The name of the argument that this expression gives, if it has one.
  std::string keyword;
  std::size_t height = 0;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind { print, branch, loop, set, set_attribute, break_loop, continue_loop };

  Kind kind;
  std::size_t line;
  /// What is printed, tested, visited or assigned.
  Expression value;
  /// The targets of a loop or of `set`; or a namespace and its attribute.
  std::vector<std::string> names;
  /// Which items a loop visits.
  Expression condition;
  Block body;
  Block otherwise;
};

/// `source` must be UTF-8, and `file` starts each error.
Block parse(std::string_view source, std::string_view file);

/// Refuses a template that takes far more work than `variables` could call for.
std::string render(const Block& block, Dict variables, std::string_view file);

}  // namespace rondo::jinja
