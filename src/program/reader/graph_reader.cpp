#include "program/reader/graph_reader.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/hash.hpp"
#include "core/text.hpp"
#include "files/stop.hpp"
#include "graph/bodies.hpp"
#include "graph/graph_data.hpp"
#include "op/rules.hpp"
#include "program/expressions/optimizer_entry.hpp"
#include "program/reader/literal.hpp"

namespace rondo {
namespace {

using Kind = YamlValue::Kind;

constexpr std::array<std::string_view, 5> node_keys{"name", "op", "device", "inputs", "after"};

constexpr std::string_view gradient_op = "Gradient";

struct FedOp {
  std::string_view name;
  Feed::Kind kind;
  std::string_view summary;
};

constexpr std::array fed_ops{
    FedOp{"Batch", Feed::Kind::field, "This member's rows of the current batch, for one field."},
    FedOp{"BatchSize", Feed::Kind::batch_size, "The number of rows in the whole current batch."},
    FedOp{"Step", Feed::Kind::step, "How often this graph has run before."},
    FedOp{"Progress", Feed::Kind::progress, "The fraction of its entry that this graph has run."}};

// Until the op is known no key can be called unknown, so all are shown: one may be misspelt.
const YamlValue& required_key(const YamlValue& node, std::string_view wanted) {
  if (node.find(wanted) != nullptr) return node.at(wanted);
  std::string keys;
  for (const KeyedValue& entry : node.mapping()) {
    keys += (keys.empty() ? "; it has " : ", ") + entry.key.describe();
  }
  const bool may_be_short =
      node.size > 1 && node.find("name") == nullptr && node.find("op") == nullptr;
  node.refuse("the key \"{}\" is missing{}{}", wanted, keys,
              may_be_short ? ". If each is name: expression, start each with \"- \"" : "");
}

bool is_attribute(const YamlValue& key) {
  return std::ranges::find(node_keys, key.text()) == node_keys.end();
}

const AttributeSchema& find_attribute(const OpDefinition& op, const YamlValue& key) {
  if (key.text() == "when") key.refuse("the key \"when\" is reserved");
  const auto found = std::ranges::find(op.attributes, key.text(), &AttributeSchema::name);
  if (found != op.attributes.end()) return *found;
  if (key.text() == "for") key.refuse("a loop has its node under \"each\", beside \"for\"");
  NearestName nearest(key.text());
  for (const AttributeSchema& schema : op.attributes) nearest.offer(schema.name);
  for (const std::string_view known : node_keys) nearest.offer(known);
  key.refuse("unknown attribute {}{}", key.describe(), nearest.suggestion());
}

void check_node_name(const YamlValue& name) {
  if (name.text().find_first_of(":@") != std::string_view::npos)
    name.refuse("the node name {} cannot hold \":\" or \"@\"", name.describe());
}

// The builder would check these only once the whole body is read, and in other terms.
void check_in_body(const YamlValue& node, const OpDefinition& op) {
  check_op_in_body(op);
  if (const YamlValue* const device = node.is(Kind::mapping) ? node.find("device") : nullptr)
    device->refuse("a body runs where its node does; give its nodes no device");
  if (std::ranges::count(fed_ops, op.name, &FedOp::name) > 0)
    refuse("a body is fed only by its node; move this one outside, and give it as an input");
}

// Checked here as well as in the builder, which knows the line of the node but not of the value.
std::string read_text(const YamlValue& value, const AttributeSchema& schema) {
  std::string choices;
  for (const std::string& choice : schema.choices) {
    if (equal_in_any_case(choice, value.text())) return choice;
    choices += (choices.empty() ? "" : ", ") + choice;
  }
  if (!choices.empty()) value.refuse("{} is not one of {}", value.describe(), choices);
  return std::string(value.text());
}

// The root of each batch's mean would not average to the root of the epoch's mean.
MetricFunction function_of_mean(const Expression& metric) {
  const auto calls = [](const Expression& call, std::string_view name) {
    return call.is(Expression::Kind::call) && call.token.text() == name &&
           call.arguments.size() == 1;
  };
  if (metric.arguments.empty() || !calls(metric.arguments[0], "mean")) return nullptr;
  if (calls(metric, "sqrt")) return [](double mean) { return std::sqrt(mean); };
  if (calls(metric, "exp")) return [](double mean) { return std::exp(mean); };
  return nullptr;
}

void check_fits_field(const TensorType& prediction, const Field& field) {
  if (!field.table)
    refuse("field \"{}\" is not of a table, so it has no names or units", field.name);
  if (field.table->is_label) return;
  const std::vector<TableColumn>& columns = field.table->columns;
  const Shape rows{unknown_extent, std::ssize(columns)};
  const bool fits =
      prediction.shape == rows || (columns.size() == 1 && prediction.shape.rank() == 1);
  if (fits && is_float(prediction.dtype) &&
      std::ranges::none_of(columns, &TableColumn::has_classes))
    return;
  refuse("it is {}, and not a float for each column of numbers of field \"{}\"",
         to_string(prediction), field.name);
}

}  // namespace

// The reader turns each into other nodes.
OpRegistry detail::with_program_ops(OpRegistry registry) {
  for (const FedOp& op : fed_ops) {
    AttributeSchema attribute{.name = "field", .kind = AttributeKind::text};
    if (op.kind != Feed::Kind::field) {
      attribute = {.name = "dtype",
                   .kind = AttributeKind::dtype,
                   .fallback = op.kind == Feed::Kind::progress ? DType::f32 : DType::i64};
    }
    registry.add({.name = std::string(op.name),
                  .summary = std::string(op.summary),
                  .attributes = {std::move(attribute)},
                  .is_feed = true});
  }
  // Like the others it has no kernel, which only a feed may lack.
  registry.add(
      {.name = std::string(gradient_op),
       .summary = "The gradient of the value `of`, times `weight` and summed, by each "
                  "value in the list `by`: one result for each.",
       .attributes = {{"of", AttributeKind::text},
                      {"by", AttributeKind::text},
                      {.name = "weight", .kind = AttributeKind::text, .is_optional = true}},
       .is_feed = true});
  return registry;
}

GraphReader::GraphReader(const GraphText& text, Declarations& declarations,
                         const OpRegistry& registry, const std::stop_token& stop)
    : text_(text),
      declarations_(declarations),
      registry_(registry),
      stop_(stop),
      name_(text.name != nullptr ? text.name->text() : "main"),
      builder_(declarations.devices(),
               text.name != nullptr ? declarations.labels().of(Labels::Kind::graph, name_) : "",
               registry) {
  const YamlValue& body = *text.body;
  if (body.find("dataset") != nullptr) dataset_ = declarations.dataset(body.at("dataset"));
  add_nodes();

  Names listed("output");
  for (const YamlValue& output : body.list_at("outputs")) {
    listed.add(output);
    output.about("output", output.text(), [&] { add_output(output); });
    outputs_.push_back((text.name != nullptr ? name_ + '/' : "") + std::string(output.text()));
  }
  for (const KeyedValue& metric : body.mapping_at("metrics")) {
    metric.value.about("metric", metric.key.text(), [&] {
      if (!dataset_) metric.key.refuse("it is a mean over rows, so its graph needs a \"dataset\"");
      if (builder_.placement(add_output(read_metric(metric.value))).size() > 1 && has_batch_ &&
          !shares_rows_) {
        metric.value.refuse(
            "each member would count every row, since no Batch is on a group; give the Batch "
            "nodes a \"device\", or pick one member with @");
      }
    });
    metrics_.push_back(fmt::format("{}_{}", name_, metric.key.text()));
  }
  for (const YamlValue& item : body.list_at("predictions")) add_prediction(item, listed);
  short_fingerprint_ = expressions_->fingerprint();
  label_uses_ = expressions_->label_uses();
  expressions_.reset();
}

GraphReader::GraphReader(const GraphText& text, const GraphReader& outer, Device device)
    : text_(text),
      declarations_(outer.declarations_),
      registry_(outer.registry_),
      stop_(outer.stop_),
      is_body_(true),
      builder_(Group(declarations_.devices().name(), {device}), {}, registry_) {
  add_nodes();
  for (const YamlValue& output : text.body->list_at("outputs"))
    output.about("output", output.text(), [&] { add_output(output); });
}

void GraphReader::add_nodes() {
  expressions_.emplace(*this, declarations_, text_.has_optimizer());
  for (; reading_ < text_.nodes.size(); ++reading_) {
    throw_if_stopped(stop_);
    const YamlValue& node = *text_.nodes[reading_];
    if (const KeyedValue* const written = short_form_of(node)) {
      add_short_node(node, *written);
    } else if (loss_of_entry(node) != nullptr) {
      if (is_body_) node.refuse("a body cannot change variables; move the optimiser outside");
      add_optimizer_entry(node, *this, *expressions_, declarations_);
      changes_variables_ = true;
      expressions_->forget_reads();
    } else {
      add_long_node(node);
    }
  }
}

std::span<const Field> GraphReader::fields() const {
  return dataset_ ? declarations_.datasets()[*dataset_].fields : std::span<const Field>();
}

Condition GraphReader::add_condition(const YamlValue& name) {
  name.about("until", name.text(), [&] {
    for (const TensorType& type : builder_.types(add_output(name))) {
      if (type.dtype != DType::boolean || !compatible(type.shape, {})) {
        name.refuse("it must be a bool scalar, not {}", to_string(type));
      }
    }
  });
  return {fmt::format("{}: until \"{}\" of graph \"{}\"", name.where(), name.text(), name_),
          output_count_ - 1};
}

ProgramGraph GraphReader::finish() && {
  // The fingerprint leaves out attributes and devices, so that a rate or the number of ranks may
  // change.
  std::uint64_t fingerprint = short_fingerprint_;
  for (const YamlValue* node : text_.long_nodes()) {
    fingerprint = mix(fingerprint, hash_text(node->at("name").text()));
    fingerprint = mix(fingerprint, hash_text(lower_case(node->at("op").text())));
    for (const YamlValue& input : node->list_at("inputs"))
      fingerprint = mix(fingerprint, hash_text(input.text().substr(0, input.text().find('@'))));
  }
  return {.name = std::move(name_),
          .graph = std::move(builder_).build(),
          .feeds = std::move(feeds_),
          .outputs = std::move(outputs_),
          .metrics = std::move(metrics_),
          .predictions = std::move(predictions_),
          .dataset = dataset_,
          .changes_variables = changes_variables_,
          .fingerprint = fingerprint,
          .label_uses = std::move(label_uses_),
          .metric_forms = std::move(metric_forms_)};
}

void GraphReader::add_long_node(const YamlValue& node) {
  const YamlValue& name = required_key(node, "name");
  check_node_name(name);
  const OpDefinition& op = read_op(node, name.text());
  if (is_body_) node.about(op.name, name.text(), [&] { check_in_body(node, op); });
  if (op.name == gradient_op) return add_gradients(node, name);
  NodeOptions options = node.about(op.name, name.text(), [&] { return read_node(node, op); });
  node_names_.add(name);
  const std::size_t earlier_feeds = feeds_.size();
  nodes_.push_back(add_node(op, std::move(options), node));
  // `--input` goes by the name, and not by its label.
  for (Feed& feed : std::span(feeds_).subspan(earlier_feeds)) feed.name = name.text();
}

void GraphReader::add_short_node(const YamlValue& node, const KeyedValue& written) {
  const auto& [name, text] = written;
  check_node_name(name);
  if (text.is(Kind::null)) name.refuse("the node {} has no expression", name.describe());
  std::optional<Placement> device;
  if (node.find("device") != nullptr) device = declarations_.placement(node.at("device"));
  ValueRef value = expressions_->value(expressions_->begin(name.text(), text, device));
  const bool is_elsewhere = device && builder_.placement(value) != *device;
  if (value.result != 0 || value.component || is_elsewhere)
    value = expressions_->add(name, "Identity", {.inputs = {value}, .placement = device});
  if (short_names_.insert(name.text()).second) {
    node_names_.add(name);
    nodes_.emplace_back();
  }
  nodes_[node_names_.find(name)] = value;
}

ValueRef GraphReader::add_node(const OpDefinition& op, NodeOptions options,
                               const YamlValue& place) {
  if (is_body_) place.about(op.name, options.name, [&] { check_in_body(place, op); });
  if (op.name == "AllReduce") expressions_->check_is_not_summed_twice(place, options);
  const auto* fed = std::ranges::find(fed_ops, op.name, &FedOp::name);
  if (fed != fed_ops.end()) {
    place.about(op.name, options.name,
                [&] { options.attributes = checked_attributes(op, options.attributes); });
    return add_fed_node(place, options, fed->kind);
  }
  if (op.is_feed) {
    feeds_.push_back(
        {.subject = fmt::format("{}: {} \"{}\"", options.origin, op.name, options.name),
         .name = options.name});
  }
  if (op.variable_access == VariableAccess::updates ||
      op.variable_access == VariableAccess::replaces) {
    changes_variables_ = true;
    expressions_->forget_reads();
  }
  const ValueRef added = builder_.add(std::move(options));
  // An Input may take one tensor a member.
  if (op.is_feed) feeds_.resize(GraphData::of(builder_).feeds.size(), Feed(feeds_.back()));
  return added;
}

void GraphReader::add_gradients(const YamlValue& node, const YamlValue& name) {
  GradientOptions options{.name = std::string(name.text()), .origin = node.where()};
  node.about(gradient_op, name.text(), [&] {
    node.allow_keys({"name", "op", "of", "by", "weight"});
    options.of = read_reference(node.at("of"));
    for (const YamlValue& value : node.at("by").list()) options.by.push_back(find_value(value));
    if (options.by.empty()) refuse("\"by\" is empty; list the values whose gradients are wanted");
    if (node.find("weight") != nullptr) options.weight = read_reference(node.at("weight"));
  });
  const std::size_t place = node_names_.add(name);
  gradients_[place] = builder_.add_gradients(options);
  nodes_.push_back(gradients_[place][0]);
}

const OpDefinition& GraphReader::read_op(const YamlValue& node, std::string_view name) const {
  return *node.about("node", name, [&] {
    const YamlValue& op = required_key(node, "op");
    return op.here([&] { return registry_.find(op.text()).get(); });
  });
}

NodeOptions GraphReader::read_node(const YamlValue& node, const OpDefinition& op) {
  NodeOptions options{.name = declarations_.labels().of(Labels::Kind::node, node.at("name").text()),
                      .op = op.name,
                      .origin = node.where()};
  read_attributes(node, op, options.attributes);
  if (node.find("device") != nullptr)
    options.placement = declarations_.placement(node.at("device"));
  for (const YamlValue& input : node.list_at("inputs")) options.inputs.push_back(find_value(input));
  for (const YamlValue& other : node.list_at("after")) read_awaited(other, options.after);
  return options;
}

void GraphReader::read_attributes(const YamlValue& node, const OpDefinition& op,
                                  Attributes& attributes) const {
  // Keys come first, or a misspelt `dtype` would be reported as a missing one.
  for (const KeyedValue& entry : node.mapping()) {
    if (is_attribute(entry.key)) find_attribute(op, entry.key);
  }
  for (const KeyedValue& entry : node.mapping()) {
    if (!is_attribute(entry.key)) continue;
    const AttributeSchema& schema = find_attribute(op, entry.key);
    // A null has no text, so YAML places it at whatever follows.
    if (entry.value.is(Kind::null)) entry.key.refuse("attribute \"{}\" has no value", schema.name);
    entry.value.about("attribute", schema.name, [&] {
      // Plain literals have the node's dtype, or f64 if its op takes none.
      const bool is_untyped =
          schema.kind == AttributeKind::tensor && !entry.value.is(Kind::mapping) &&
          std::ranges::count(op.attributes, "dtype", &AttributeSchema::name) == 0;
      attributes.set(schema.name, is_untyped ? read_tensor(entry.value, DType::f64)
                                             : read_attribute(node, entry.value, schema));
    });
  }
}

Attribute GraphReader::read_attribute(const YamlValue& node, const YamlValue& value,
                                      const AttributeSchema& schema) const {
  // clang-format off
  switch (schema.kind) {
    case AttributeKind::flag: return read_flag(value);
    case AttributeKind::integer: return read_integer(value);
    case AttributeKind::number: return read_number(value);
    case AttributeKind::text: return read_text(value, schema);
    case AttributeKind::dtype: return read_dtype(value);
    case AttributeKind::integers: return read_integers(value);
    case AttributeKind::tensor: return read_tensor(value, node);
    case AttributeKind::tensors: return read_tensors(value, node);
    case AttributeKind::device: return declarations_.device(value.text(), value);
    case AttributeKind::group: return declarations_.group(value);
    case AttributeKind::graph: return read_body(node, value);
    case AttributeKind::variable: break;
  }
  // clang-format on
  return declarations_.variable(value);
}

Graph GraphReader::read_body(const YamlValue& node, const YamlValue& value) const {
  value.allow_keys({"nodes", "outputs"});
  // The device decides only which kernels the body's ops must have.
  const YamlValue* const placed = node.find("device");
  const Device device = placed != nullptr ? declarations_.placement(*placed).devices()[0]
                                          : GraphData::of(builder_).devices[0];
  const GraphText text(nullptr, value);
  return GraphReader(text, *this, device).finish().graph;
}

void GraphReader::check_is_not_below(const YamlValue& written, std::string_view name) const {
  for (const YamlValue* below : std::span(text_.nodes).subspan(reading_)) {
    const KeyedValue* const short_form = short_form_of(*below);
    const YamlValue* other = short_form != nullptr ? &short_form->key : below->find("name");
    if (other == nullptr || !other->is(Kind::scalar) || other->text() != name) continue;
    if (short_form != nullptr && below == text_.nodes[reading_]) continue;
    written.fail(Code::not_found,
                 "a node can name only nodes above it, and \"{}\" is on line {}; move it up", name,
                 below->line);
  }
}

// A reference is written name[:result][@device].
ValueRef GraphReader::read_reference(const YamlValue& written) const {
  const std::string_view text = written.text();
  const std::string_view value = text.substr(0, text.find('@'));
  const std::string_view name = value.substr(0, value.find(':'));
  if (!node_names_.contains(name)) {
    check_is_not_below(written, name);
    if (is_body_) {
      written.fail(Code::not_found,
                   "this body has no node \"{}\"; for a value from outside, add an Input to the "
                   "body and an input to its node",
                   name);
    }
  }
  const std::size_t place = node_names_.find(name, written);
  std::size_t result = 0;
  if (name.size() < value.size()) {
    const char* const end = value.data() + value.size();
    const auto [stop, problem] = std::from_chars(value.data() + name.size() + 1, end, result);
    if (problem != std::errc{} || stop != end) {
      written.refuse("{} is not of the form name, name:1, name@cpu:0 or name:1@cpu:0",
                     written.describe());
    }
  }
  ValueRef reference{nodes_[place].node, result};
  if (const auto found = gradients_.find(place); found != gradients_.end()) {
    if (result >= found->second.size()) {
      written.refuse("there is no \"{}\": {} \"{}\" has {}", value, gradient_op, name,
                     counted(found->second.size(), "result"));
    }
    reference = found->second[result];
  }
  if (value.size() < text.size()) {
    reference.component = declarations_.device(text.substr(value.size() + 1), written);
  }
  return reference;
}

// The bare name of a Gradient stands for all the nodes that give its results.
void GraphReader::read_awaited(const YamlValue& written, std::vector<ValueRef>& awaited) const {
  awaited.push_back(read_reference(written));
  if (!node_names_.contains(written.text())) return;
  const auto found = gradients_.find(node_names_.find(written));
  if (found == gradients_.end()) return;
  awaited.insert(awaited.end(), found->second.begin() + 1, found->second.end());
}

ValueRef GraphReader::add_fed_node(const YamlValue& node, const NodeOptions& options,
                                   Feed::Kind kind) {
  const auto* dtype = options.attributes.find<DType>("dtype");
  node.about(options.op, options.name, [&] {
    if (!options.inputs.empty()) refuse("it takes no inputs");
    if (!dataset_ && (kind == Feed::Kind::field || kind == Feed::Kind::batch_size)) {
      refuse("its graph needs a \"dataset\"");
    }
    if (dtype == nullptr || is_float(*dtype)) return;
    if (kind == Feed::Kind::progress) refuse("it needs a float dtype, not {}", name_of(*dtype));
    if (*dtype != DType::i64) refuse("it needs i64 or a float dtype, not {}", name_of(*dtype));
  });
  if (kind == Feed::Kind::field) return add_batch(node, options);
  return add_feed(options, {.kind = kind, .dtype = *dtype}, {});
}

// Every member is fed rows of the field and the batch's row numbers, and gathers its own share. So
// the gathering is spread over the devices too.
ValueRef GraphReader::add_batch(const YamlValue& node, const NodeOptions& options) {
  const std::size_t index = node.about(options.op, options.name, [&] {
    const bool is_long = node.is(Kind::mapping) && node.find("field") != nullptr;
    return declarations_.field(*dataset_,
                               is_long ? node.at("field")
                                       : declarations_.document().scalar_at(
                                             node, options.attributes.get<std::string>("field")));
  });
  const TensorType& row = declarations_.datasets()[*dataset_].fields[index].row;
  Integers shape{unknown_extent};
  for (const std::int64_t extent : row.shape) shape.push_back(extent);

  const auto add = [&](const char* op, std::vector<ValueRef> inputs) {
    NodeOptions part = options;
    part.op = op;
    part.inputs = std::move(inputs);
    part.attributes = {};
    return builder_.add(std::move(part));
  };
  const ValueRef field =
      add_feed(options, {.kind = Feed::Kind::field, .dtype = row.dtype, .field = index}, shape);
  ValueRef rows = add_feed(options, {.kind = Feed::Kind::rows}, {unknown_extent});
  // In a group of one too, so that what is proved of its rows holds for any number of ranks.
  if (options.placement && options.placement->group() != nullptr) {
    rows = add("Shard", {rows});
    shares_rows_ = shares_rows_ || options.placement->size() > 1;
  }
  has_batch_ = true;
  return add("Gather", {field, rows});
}

ValueRef GraphReader::add_feed(const NodeOptions& options, const Feed& feed, Integers shape) {
  NodeOptions input = options;
  input.op = "Input";
  input.attributes = {{"dtype", feed.dtype}, {"shape", std::move(shape)}};
  if (feed.kind == Feed::Kind::field) input.attributes.set("per_member", true);
  const ValueRef added = builder_.add(std::move(input));
  feeds_.resize(GraphData::of(builder_).feeds.size(), feed);
  return added;
}

ValueRef GraphReader::find_value(const YamlValue& written) {
  const std::string_view name = written.text().substr(0, written.text().find_first_of(":@"));
  if (!expressions_ || is_body_ || has_node(name)) return read_reference(written);
  check_is_not_below(written, name);
  const std::optional<ValueRef> declared = expressions_->find_declared(written);
  return declared ? *declared : read_reference(written);
}

ValueRef GraphReader::read_metric(const YamlValue& written) {
  const std::string_view text = written.text();
  const std::string_view name = text.substr(0, text.find_first_of(":@"));
  auto& [is_of_batch, function] = metric_forms_.emplace_back();
  const bool is_name = text.find_first_of("( +-*/<>=%") == std::string_view::npos ||
                       (has_node(name) && text.find(' ', name.size()) == std::string_view::npos);
  if (is_name && !short_names_.contains(name)) return find_value(written);
  ValueRef value;
  if (is_name) {
    value = find_value(written);
  } else {
    const Expression whole = expressions_->begin("metric", written);
    function = function_of_mean(whole);
    value = expressions_->value(function != nullptr ? whole.arguments[0] : whole);
  }
  const RowScaling::Scaling scaling = expressions_->row_scaling().read(value);
  if (scaling.has_row_axis) return expressions_->mean_of_each_row(written, value);
  is_of_batch = !scaling.is_own;
  if (scaling.is_own || expressions_->type(value).shape.rank() == 0) return value;
  return expressions_->add(written, "ReduceMean",
                           {.inputs = {expressions_->cast(written, value, DType::f32)},
                            .attributes = {{"keepdims", false}}});
}

ValueRef GraphReader::add_output(const ValueRef& value) {
  builder_.output(value);
  ++output_count_;
  return value;
}

void GraphReader::add_prediction(const YamlValue& item, Names& listed) {
  if (item.is(Kind::mapping)) item.allow_keys({"value", "as"});
  const YamlValue& value = item.is(Kind::mapping) ? item.at("value") : item;
  listed.add(value);
  Prediction& prediction = predictions_.emplace_back(
      Prediction{.name = (text_.name != nullptr ? name_ + '/' : "") + std::string(value.text()),
                 .subject = fmt::format("{}: prediction \"{}\"", value.where(), value.text()),
                 .output = output_count_});
  value.about("prediction", value.text(), [&] {
    if (!dataset_) refuse("it has a value for each row, so its graph needs a \"dataset\"");
    if (const Dataset& dataset = declarations_.datasets()[*dataset_]; dataset.drop_last) {
      refuse(
          "data set \"{}\" has \"drop_last\", which would leave rows out; give this graph one "
          "that is \"like\" it",
          dataset.name);
    }
    const bool has_field = item.is(Kind::mapping) && item.find("as") != nullptr;
    const auto own = std::ranges::find(fields(), value.text(), &Field::name);
    if (has_field) {
      prediction.field = declarations_.field(*dataset_, item.at("as"));
    } else if (!has_node(value.text()) && own != fields().end() && own->table &&
               own->table->is_label) {
      prediction.field = static_cast<std::size_t>(own - fields().begin());
    }
    for (const TensorType& type : builder_.types(add_output(value))) {
      if (type.shape.has_rank() && (type.shape.rank() == 0 || type.shape[0] != unknown_extent)) {
        refuse("its first axis must count the batch's rows, but it is {}; list it in \"outputs\"",
               to_string(type));
      }
      if (has_field) check_fits_field(type, fields()[*prediction.field]);
    }
  });
}

}  // namespace rondo
