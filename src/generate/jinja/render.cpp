// Walks a template's tree.

#include <utility>

#include "generate/errors.hpp"
#include "generate/jinja/builtins.hpp"
#include "generate/jinja/syntax.hpp"

namespace rondo::jinja {
namespace {

/// In the units of `Value::weight`. A template may well read all the messages for each of them.
std::size_t budget_for(const Dict& variables) {
  std::size_t budget = std::size_t{1} << 28;
  for (const auto& [name, value] : variables)
    budget += 256 * value.weight() * (value.is(Value::Type::list) ? value.list().size() : 1);
  return budget;
}

Value loop_variable(const List& items, std::size_t index) {
  const std::size_t left = items.size() - index;
  Dict loop{{"index", Value(index + 1)},    {"index0", Value(index)},
            {"revindex", Value(left)},      {"revindex0", Value(left - 1)},
            {"first", Value(index == 0)},   {"last", Value(left == 1)},
            {"length", Value(items.size())}};
  if (index > 0) loop.emplace_back("previtem", items[index - 1]);
  if (left > 1) loop.emplace_back("nextitem", items[index + 1]);
  return Value(std::move(loop));
}

class Renderer {
 public:
  explicit Renderer(Dict variables) : budget_(budget_for(variables)) {
    scopes_.push_back(std::move(variables));
  }

  std::string run(const Block& block, std::string_view file) && {
    try {
      execute(block);
    } catch (const Error& error) {
      generation::fail(error.code(), "{}:{}: {}", file, line_, error.what());
    }
    return std::move(output_);
  }

 private:
  enum class Flow { onward, leave_loop, next_item };

  Flow execute(const Block& block) {
    for (const Statement& statement : block)
      if (const Flow flow = execute(statement); flow != Flow::onward) return flow;
    return Flow::onward;
  }

  Flow execute(const Statement& statement) {
    using Kind = Statement::Kind;
    line_ = statement.line;
    const Value value = evaluate(statement.value);
    switch (statement.kind) {
      case Kind::print:
        output_ += value.text();
        check_weight(output_.size());
        break;
      case Kind::set:
        bind(statement.names, value);
        break;
      case Kind::set_attribute:
        if (value.is(Value::Type::name_space))
          generation::fail(Code::unimplemented, "a namespace inside another is not supported");
        assign(look_up(statement.names[0]).attributes(), statement.names[1], value);
        break;
      case Kind::branch:
        return execute(value.is_true() ? statement.body : statement.otherwise);
      case Kind::loop:
        return repeat(statement, value);
      case Kind::break_loop:
        return Flow::leave_loop;
      case Kind::continue_loop:
        return Flow::next_item;
    }
    return Flow::onward;
  }

  // What a turn of a loop sets is gone by the next turn, which is why templates use namespaces.
  Flow repeat(const Statement& loop, const Value& visited) {
    scopes_.emplace_back();
    List items;
    for (const Value& item : visited.items()) {
      bind(loop.names, item);
      if (evaluate(loop.condition).is_true()) items.push_back(item);
    }
    for (std::size_t index = 0; index < items.size(); ++index) {
      scopes_.back() = {{"loop", loop_variable(items, index)}};
      bind(loop.names, items[index]);
      if (execute(loop.body) == Flow::leave_loop) break;
    }
    scopes_.back().clear();
    const Flow flow = items.empty() ? execute(loop.otherwise) : Flow::onward;
    scopes_.pop_back();
    return flow;
  }

  void bind(const std::vector<std::string>& names, const Value& value) {
    const List values = names.size() == 1 ? List{value} : value.items();
    if (values.size() != names.size())
      generation::refuse("{} values cannot be given to {} names", values.size(), names.size());
    for (std::size_t index = 0; index < names.size(); ++index)
      assign(scopes_.back(), names[index], values[index]);
  }

  [[nodiscard]] Value look_up(const std::string& name) const {
    for (std::size_t scope = scopes_.size(); scope-- > 0;)
      if (const Value* value = find(scopes_[scope], name)) return *value;
    // A template asks whether a function is defined before it calls one.
    return is_function(name) ? Value(true) : Value(Undefined{name});
  }

  Value evaluate(const Expression& expression) {
    Value value = compute(expression);
    if (value.weight() > budget_)
      generation::fail(Code::resource_exhausted, "the template takes too many steps");
    budget_ -= value.weight();
    return value;
  }

  Arguments arguments_of(const Expression& expression) {
    Arguments arguments;
    for (const Expression& operand : expression.operands) {
      if (operand.keyword.empty()) {
        arguments.positional.push_back(evaluate(operand));
      } else {
        assign(arguments.named, operand.keyword, evaluate(operand));
      }
    }
    return arguments;
  }

  Value compute(const Expression& expression) {
    using Kind = Expression::Kind;
    const std::string& name = expression.name;
    // A conditional and a logical operator skip an operand.
    if (expression.kind == Kind::conditional)
      return evaluate(expression.operands[evaluate(expression.operands[1]).is_true() ? 0 : 2]);
    if (expression.kind == Kind::logical) {
      const Value left = evaluate(expression.operands[0]);
      return left.is_true() == (name == "or") ? left : evaluate(expression.operands[1]);
    }

    const Arguments arguments = arguments_of(expression);
    const List& values = arguments.positional;
    switch (expression.kind) {
      case Kind::variable:
        return look_up(name);
      case Kind::list:
        return Value(values);
      case Kind::dict: {
        Dict entries;
        for (std::size_t at = 0; at < values.size(); at += 2)
          assign(entries, values[at].string(), values[at + 1]);
        return Value(std::move(entries));
      }
      case Kind::item:
        return values[0].at(values[1]);
      case Kind::slice:
        return slice(values[0], values[1], values[2], values[3]);
      case Kind::negation:
        return Value(!values[0].is_true());
      case Kind::binary:
        return apply_operator(name, values[0], values[1]);
      case Kind::function:
        return call_function(name, arguments);
      case Kind::method:
        return call_method(name, arguments);
      case Kind::filter:
        return apply_filter(name, arguments);
      case Kind::test:
        return Value(passes_test(name, arguments));
      default:
        return expression.literal;
    }
  }

  std::size_t budget_;
  std::vector<Dict> scopes_;
  std::string output_;
  std::size_t line_ = 1;
};

}  // namespace

std::string render(const Block& block, Dict variables, std::string_view file) {
  return Renderer(std::move(variables)).run(block, file);
}

}  // namespace rondo::jinja
