// Calls in expressions: finding what a name means, and giving an op its inputs and attributes.

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "program/expressions/call.hpp"
#include "program/reader/graph_reader.hpp"
#include "program/reader/literal.hpp"

namespace rondo {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 4> op_aliases{
    {{"sum", "ReduceSum"}, {"mean", "ReduceMean"}, {"max", "ReduceMax"}, {"min", "ReduceMin"}}};

bool has_keyword(const Expression& argument) { return !argument.keyword.is(YamlValue::Kind::null); }

bool is_spelt_as(std::string_view name, std::string_view op) {
  const auto bare = [](std::string_view text) {
    std::string letters = lower_case(text);
    std::erase(letters, '_');
    return letters;
  };
  return bare(name) == bare(op);
}

std::string snake_case_of(std::string_view op) {
  const auto is_capital = [&](std::size_t at) {
    return at < op.size() && op[at] >= 'A' && op[at] <= 'Z';
  };
  std::string name;
  for (std::size_t at = 0; at < op.size(); ++at) {
    if (at > 0 && is_capital(at) &&
        (!is_capital(at - 1) || (at + 1 < op.size() && !is_capital(at + 1))))
      name += '_';
    name += op[at];
  }
  return lower_case(name);
}

const AttributeSchema* attribute_called(const OpDefinition& op, std::string_view name) {
  const auto found = std::ranges::find(op.attributes, name, &AttributeSchema::name);
  if (found != op.attributes.end()) return &*found;
  return name == "axis" ? attribute_called(op, "axes") : nullptr;
}

// The dtype of a number among an op's inputs is that of the others, unless it says where or which.
bool is_index_input(const OpDefinition& op, std::size_t input) {
  return input == 1 && (op.name.starts_with("Gather") || op.name.starts_with("Scatter") ||
                        op.name == "SoftmaxCrossEntropy");
}

}  // namespace

ValueRef ExpressionReader::call(const Expression& expression) {
  const std::vector<Expression>& arguments = expression.arguments;
  const bool has_number = arguments.size() > 1 &&
                          (has_keyword(arguments[1]) ? arguments[1].keyword.text() != "kernel_shape"
                                                     : arguments[1].is_literal());
  for (const auto table : {layer_functions(), plain_functions()}) {
    const auto function =
        std::ranges::find(table, expression.token.text(), &ExpressionFunction::name);
    if (function == table.end() || (function->needs_number && !has_number)) continue;
    FunctionCall found(*this, expression);
    return function->add(found);
  }
  return call_op(expression, find_op(expression));
}

const OpDefinition& ExpressionReader::find_op(const Expression& call) const {
  std::string_view name = call.token.text();
  const bool has_two_tensors = call.arguments.size() > 1 && !has_keyword(call.arguments[1]);
  for (const auto& [alias, op] : op_aliases) {
    if (name == alias && !(has_two_tensors && (alias == "max" || alias == "min"))) name = op;
  }
  NearestName nearest(name);
  std::vector<std::string> spellings;
  for (const auto& op : graph_.registry().ops()) {
    if (is_spelt_as(name, op->name) && op->name != "Gradient") return *op;
    spellings.push_back(snake_case_of(op->name));
  }
  for (const std::string& spelling : spellings) {
    if (spelling != "gradient") nearest.offer(spelling);
  }
  for (const auto& [alias, op] : op_aliases) nearest.offer(alias);
  for (const auto table : {layer_functions(), plain_functions()}) {
    for (const ExpressionFunction& function : table) nearest.offer(function.name);
  }
  call.token.fail(
      Code::not_found, "there is no function {}{}", call.token.describe(),
      name.find('.') != std::string_view::npos ? "; write f(x) for x.f()" : nearest.suggestion());
}

// The arguments are a state op's variable, then the inputs, and then the attributes.
ValueRef ExpressionReader::call_op(const Expression& call, const OpDefinition& op) {
  std::vector<const Expression*> inputs;
  std::vector<const Expression*> attributes;
  NodeOptions options;
  for (const Expression& argument : call.arguments) {
    if (op.is_stateful() && &argument == call.arguments.data() && !has_keyword(argument)) {
      options.attributes.set("variable", declarations_.variable(argument.as_yaml(document())));
    } else if (has_keyword(argument) && argument.keyword.text() == "device") {
      options.placement = declarations_.placement(argument.as_yaml(document()));
    } else {
      const bool is_input =
          !has_keyword(argument) && attributes.empty() && inputs.size() < op.max_inputs;
      (is_input ? inputs : attributes).push_back(&argument);
    }
  }
  read_attributes(op, call, attributes, options);
  options.inputs = inputs_of(op, inputs, options.attributes.find<Variable>("variable"));
  // People mean the share of bools by their mean, and a sum of pixels must not wrap around.
  for (ValueRef& input : options.inputs) {
    const DType given = type(input).dtype;
    if (op.name == "ReduceMean" && !is_float(given)) input = cast(call.token, input, DType::f32);
    if (op.name == "ReduceSum" && !is_float(given) && size_of(given) < size_of(DType::i32))
      input = cast(call.token, input, DType::i64);
  }
  const bool is_alias = op.name.starts_with("Reduce") && !is_spelt_as(call.token.text(), op.name);
  return is_alias ? reduce(call.token, op.name, std::move(options))
                  : add(call.token, op.name, std::move(options));
}

std::vector<ValueRef> ExpressionReader::inputs_of(const OpDefinition& op,
                                                  const std::vector<const Expression*>& written,
                                                  const Variable* variable) {
  std::vector<ValueRef> inputs(written.size());
  std::optional<ValueRef> like;
  for (std::size_t input = 0; input < written.size(); ++input) {
    if (written[input]->is_literal()) continue;
    inputs[input] = value(*written[input]);
    const bool is_condition = op.name == "Where" && input == 0;
    if (!like && !is_condition && !is_index_input(op, input)) like = inputs[input];
  }
  const auto has_fraction = [](const Expression* each) {
    return each->is_literal() && !is_written_whole(*each);
  };
  const DType own =
      std::ranges::any_of(written, has_fraction) || op.name != "Where" ? DType::f32 : DType::i64;
  const DType dtype = variable != nullptr ? variable->options().dtype
                      : like              ? type(*like).dtype
                                          : own;
  for (std::size_t input = 0; input < written.size(); ++input) {
    if (written[input]->is_literal())
      inputs[input] =
          constant(*written[input], like, is_index_input(op, input) ? DType::i64 : dtype);
  }
  return inputs;
}

void ExpressionReader::read_attributes(const OpDefinition& op, const Expression& call,
                                       std::span<const Expression* const> written,
                                       NodeOptions& options) {
  // Attributes without a keyword are taken in the schema's order, the needed ones first.
  std::vector<const AttributeSchema*> in_order;
  for (const AttributeSchema& schema : op.attributes) {
    if (options.attributes.find(schema.name) == nullptr) in_order.push_back(&schema);
  }
  std::ranges::stable_partition(
      in_order, [](const AttributeSchema* each) { return !each->fallback && !each->is_optional; });
  std::vector<KeyedValue> entries;
  std::vector<const AttributeSchema*> schemas;
  for (const Expression* argument : written) {
    if (!has_keyword(*argument) && entries.size() >= in_order.size())
      argument->token.refuse("this is one argument too many for {}", call.token.text());
    const AttributeSchema* schema = has_keyword(*argument)
                                        ? attribute_called(op, argument->keyword.text())
                                        : in_order[entries.size()];
    if (schema == nullptr) {
      NearestName nearest(argument->keyword.text());
      for (const AttributeSchema& known : op.attributes) nearest.offer(known.name);
      argument->keyword.refuse("{} has no argument {}{}", call.token.text(),
                               argument->keyword.describe(), nearest.suggestion());
    }
    if (std::ranges::count(schemas, schema) > 0)
      argument->token.refuse("{} is given \"{}\" twice", call.token.text(), schema->name);
    const bool is_list_of_one =
        schema->kind == AttributeKind::integers && argument->is(Expression::Kind::number);
    const Expression whole = is_list_of_one
                                 ? Expression{Expression::Kind::list, argument->token, {*argument}}
                                 : *argument;
    entries.push_back({document().scalar_at(call.token, schema->name), whole.as_yaml(document())});
    schemas.push_back(schema);
  }
  YamlValue node = call.token;
  node.kind = YamlValue::Kind::mapping;
  document().store<KeyedValue>(node, entries);
  if (attribute_called(op, "keepdims") != nullptr) options.attributes.set("keepdims", false);
  if (op.name == "ArgMax") options.attributes.set("axis", std::int64_t{-1});
  node.about(op.name, name_, [&] { graph_.read_attributes(node, op, options.attributes); });
}

}  // namespace rondo
