#include "program/expressions/expression_reader.hpp"

#include <algorithm>

#include "core/hash.hpp"
#include "core/text.hpp"
#include "files/unicode.hpp"
#include "program/reader/graph_reader.hpp"
#include "program/reader/literal.hpp"

namespace rondo {

Expression ExpressionReader::begin(std::string_view name, const YamlValue& written,
                                   std::optional<Placement> device) {
  name_ = name;
  device_ = std::move(device);
  return parse_expression(document(), written, declarations_.params());
}

ValueRef ExpressionReader::value(const Expression& expression, std::optional<ValueRef> like) {
  using Form = Expression::Kind;
  if (expression.is_literal()) {
    const DType own = is_written_whole(expression) ? DType::i64 : DType::f32;
    return constant(expression, like, like ? type(*like).dtype : own);
  }
  if (expression.is(Form::name)) return named_value(expression.token);
  if (expression.is(Form::operation)) return operation(expression);
  if (expression.is(Form::call)) return call(expression);
  if (expression.is(Form::list))
    expression.token.refuse("a list holds only numbers; to join tensors, use concat");
  expression.token.refuse("text in quotes is no tensor; an unusual name goes between ` and `");
}

ValueRef ExpressionReader::named_value(const YamlValue& name) {
  const std::string_view node = name.text().substr(0, name.text().find_first_of(":@"));
  if (graph_.has_node(node)) return graph_.read_reference(name);
  const auto named = std::ranges::find(graph_.fields(), name.text(), &Field::name);
  if (named != graph_.fields().end() && named->table && named->table->is_text) {
    name.refuse(
        "{} is a text field, which each file numbers afresh; for categories, use \"column\"",
        name.describe());
  }
  if (const std::optional<ValueRef> declared = find_declared(name)) return *declared;
  graph_.check_is_not_below(name, node);
  NearestName nearest(name.text());
  for (const std::string_view known : graph_.node_names()) {
    if (composed_text(known) == composed_text(node) && node == name.text())
      return graph_.read_reference(document().scalar_at(name, known));
    nearest.offer(known);
  }
  for (const std::string_view known : declarations_.variable_names()) nearest.offer(known);
  for (const Field& field : graph_.fields()) nearest.offer(field.name);
  name.fail(
      Code::not_found, "there is no node, variable or field {}{}", name.describe(),
      declarations_.params() != nullptr && declarations_.params()->find(name.text()) != nullptr
          ? fmt::format("; the param is written ${}", name.text())
          : nearest.suggestion());
}

std::optional<ValueRef> ExpressionReader::find_declared(const YamlValue& name) {
  const bool is_field = std::ranges::count(graph_.fields(), name.text(), &Field::name) > 0;
  if (declarations_.has_variable(name.text())) {
    if (is_field) name.refuse("{} is both a variable and a field; rename one", name.describe());
    return read_variable(name, declarations_.variable(name));
  }
  if (!is_field) return std::nullopt;
  if (const auto known = fields_.find(name.text()); known != fields_.end()) return known->second;
  const std::string field(name.text());
  return fields_[name.text()] = add(
             name, "Batch",
             {.name = field, .attributes = {{"field", field}}, .placement = declarations_.home()});
}

ValueRef ExpressionReader::read_variable(const YamlValue& place, const Variable& variable) {
  if (const auto known = reads_.find(&variable.options()); known != reads_.end())
    return known->second;
  const ValueRef read =
      add(place, "Read", {.name = variable.options().name, .attributes = {{"variable", variable}}});
  return reads_[&variable.options()] = read;
}

std::string ExpressionReader::numbered(Counts& counts) const {
  const std::size_t count = ++counts[name_];
  return count == 1 ? name_ : fmt::format("{}.{}", name_, count);
}

ValueRef ExpressionReader::add(const YamlValue& place, std::string_view op, NodeOptions options) {
  const OpDefinition& definition = *graph_.registry().find(op);
  const auto seed =
      std::ranges::find(definition.attributes, AttributeRole::seed, &AttributeSchema::role);
  const bool is_random = seed != definition.attributes.end();
  if (is_random && options.attributes.find(seed->name) == nullptr)
    options.attributes.set(seed->name, declarations_.seed());
  // A node's name picks its random numbers, and tells collectives apart in messages.
  if (options.name.empty())
    options.name = is_random || definition.is_collective() ? numbered(distinct_nodes_) : name_;
  if (!options.placement && options.inputs.empty() && !definition.is_stateful()) {
    const bool is_for_all =
        definition.needs_group || (definition.is_feed && definition.name != "Input");
    options.placement = device_ || !is_for_all ? device_ : declarations_.home();
  }
  options.op = definition.name;
  options.origin = place.where();
  fingerprint_ = mix(mix(fingerprint_, hash_text(options.name)), hash_text(options.op));
  return graph_.add_node(definition, std::move(options), place);
}

ValueRef ExpressionReader::cast(const YamlValue& place, const ValueRef& value, DType dtype) {
  if (type(value).dtype == dtype) return value;
  if (is_float(dtype)) note_label_use(place, value, std::nullopt);
  return add(place, "Cast", {.inputs = {value}, .attributes = {{"to", dtype}}});
}

ValueRef ExpressionReader::constant(const Expression& literal, std::optional<ValueRef> beside,
                                    DType dtype) {
  NodeOptions options{
      .attributes = {{"dtype", dtype}, {"value", read_tensor(literal.as_yaml(document()), dtype)}}};
  if (beside && !graph_.is_body()) options.placement = placement(*beside);
  return add(literal.token, "Constant", std::move(options));
}

Variable ExpressionReader::declare(const YamlValue& name, const TensorType& type,
                                   const Initializer& initializer, const Sharding& sharding) {
  return declarations_.layer_variable(name, type, initializer, sharding);
}

TensorType ExpressionReader::type(const ValueRef& value) const {
  const std::vector<TensorType> types = graph_.builder().types(value);
  TensorType common = types[0];
  for (const TensorType& other : types) {
    for (std::size_t axis = 0; axis < std::min(common.shape.rank(), other.shape.rank()); ++axis) {
      if (other.shape[axis] != common.shape[axis]) common.shape[axis] = unknown_extent;
    }
  }
  return common;
}

Placement ExpressionReader::placement(const ValueRef& value) const {
  return graph_.builder().placement(value);
}

}  // namespace rondo
