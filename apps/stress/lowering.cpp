#include "lowering.hpp"

#include <map>

#include "value.hpp"

namespace rondo::stress {
namespace {

class GraphLowerer {
 public:
  explicit GraphLowerer(const Lowering& lowering)
      : lowering_(lowering), scenario_(lowering.scenario()) {}

  LoweredGraph lower(const Operations& nodes) && {
    graph_.nodes.reserve(2 * nodes.size() + 2);
    append({.name = "step",
            .op = "Input",
            .attributes = {{"dtype", DType::i64}, {"shape", Integers{}}}});
    for (const Operation& node : nodes) add(node);
    return std::move(graph_);
  }

 private:
  static constexpr ValueRef step{0};

  ValueRef append(NodeOptions node) {
    graph_.nodes.push_back(std::move(node));
    return {graph_.nodes.size() - 1};
  }

  void add(const Operation& node) {
    NodeOptions options{.name = node_name(node.id),
                        .op = std::string(op_name(node.op)),
                        .placement = lowering_.placement(node.place)};
    for (const Operand& input : node.inputs) {
      options.inputs.push_back(results_.at(input.node));
      if (input.component) options.inputs.back().component = cpu(*input.component);
    }
    for (const std::size_t earlier : node.after) options.after.push_back(results_.at(earlier));
    if (node.op == Op::payload) complete_payload(node, options);
    if (node.op == Op::trap) complete_trap(node, options);
    if (is_state(node.op)) options.attributes.set("variable", lowering_.variables()[node.variable]);
    if (meets_others(node.op)) complete_meeting(node, options);
    results_[node.id] = append(std::move(options));
    if (node.is_output) graph_.outputs.push_back(results_[node.id]);
  }

  // One tensor for each member of `user`.
  ValueRef add_constant(const NodeOptions& user, Tensors values) {
    NodeOptions constant{
        .name = user.name + "_constant", .op = "Constant", .placement = user.placement};
    constant.attributes.set("dtype", values[0].dtype());
    constant.attributes.set("values", std::move(values));
    return append(std::move(constant));
  }

  ValueRef step_as(DType dtype) {
    const auto [entry, is_new] = steps_.try_emplace(dtype);
    if (is_new) {
      entry->second = append({.name = "step_" + std::string(name_of(dtype)),
                              .op = "Cast",
                              .inputs = {step},
                              .attributes = {{"to", dtype}}});
    }
    return entry->second;
  }

  void complete_payload(const Operation& node, NodeOptions& options) {
    Tensors values;
    for (std::size_t rank = 0; rank < node.rows.size(); ++rank)
      values.push_back(to_tensor(payload(node, rank, scenario_.device_of(node.place, rank), 0)));
    options.inputs = {add_constant(options, std::move(values)), step_as(node.type.dtype)};
  }

  void complete_trap(const Operation& node, NodeOptions& options) {
    const ValueRef failing = add_constant(options, {Tensor::scalar(node.failing_step)});
    const ValueRef springs =
        append({.name = options.name + "_springs", .op = "Equal", .inputs = {failing, step}});
    options.inputs = {append({.name = options.name + "_holds", .op = "Not", .inputs = {springs}})};
    options.attributes.set("message", trap_message(node));
  }

  void complete_meeting(const Operation& node, NodeOptions& options) {
    Attributes& attributes = options.attributes;
    if (node.key) set_key(node, attributes);
    if (node.timeout)
      attributes.set("timeout", std::chrono::duration<double>(*node.timeout).count());
    set_terms(node, attributes);
    if (node.rows.empty()) return;
    const std::size_t ranks = scenario_.groups[scenario_.group_of(node)].size();
    Tensors lengths;
    for (std::size_t rank = 0; rank < node.rows.size(); ++rank)
      lengths.push_back(
          Tensor::of<std::int64_t>({std::int64_t(ranks)}, uneven_lengths(node, rank, ranks)));
    options.inputs.push_back(add_constant(options, std::move(lengths)));
  }

  void set_key(const Operation& node, Attributes& attributes) const {
    const Key& key = scenario_.keys[*node.key];
    attributes.set("key", key.name);
    if (key.group) {
      attributes.set("group", lowering_.groups()[*key.group]);
    } else if (node.op == Op::send) {
      attributes.set("to", cpu(key.to));
      attributes.set("capacity", node.capacity);
    } else {
      attributes.set("from", cpu(key.from));
      attributes.set("dtype", node.type.dtype);
      attributes.set("shape", Integers{node.type.rows, node.type.width});
    }
  }

  const Lowering& lowering_;
  const Scenario& scenario_;
  LoweredGraph graph_;
  /// By id.
  std::map<std::size_t, ValueRef> results_;
  std::map<DType, ValueRef> steps_;
};

}  // namespace

const OpRegistry& builtin_ops() {
  static const OpRegistry registry = OpRegistry::builtin();
  return registry;
}

void set_terms(const Operation& node, Attributes& attributes) {
  if (node.op == Op::all_reduce || node.op == Op::reduce_scatter)
    attributes.set("reduce", std::string(node.terms.reduce));
  if (node.op == Op::all_reduce) attributes.set("algorithm", std::string(node.terms.algorithm));
  if (node.op == Op::broadcast) attributes.set("root", node.terms.root);
  if (node.op == Op::shift) {
    attributes.set("offset", node.terms.offset);
    attributes.set("wrap", node.terms.wrap);
  }
}

Lowering::Lowering(const Scenario& scenario) : scenario_(scenario) {
  for (const Members& members : scenario.groups) {
    std::vector<Device> devices(members.size());
    std::ranges::transform(members, devices.begin(), cpu);
    groups_.emplace_back(group_name(groups_.size()), std::move(devices));
  }
  for (const auto& [place, type] : scenario.variables) {
    VariableOptions options{.name = variable_name(variables_.size()),
                            .placement = placement(place),
                            .dtype = type.dtype,
                            .shapes = {{type.rows, type.width}},
                            .copies = VariableCopies::per_rank};
    // Scalars, so that the runtime allocates as it plans, and may fail to.
    for (const Device device : options.placement.devices())
      options.values.push_back(
          to_tensor(filled({type.dtype, 1, 1}, initial_element(device.index))).reshaped({}));
    variables_.emplace_back(std::move(options));
  }
}

Placement Lowering::placement(const Place& place) const {
  return place.group ? Placement(groups_[*place.group]) : Placement(cpu(place.device));
}

LoweredGraph Lowering::lower(std::size_t graph) const {
  return GraphLowerer(*this).lower(scenario_.graphs[graph]);
}

Graph Lowering::build(std::size_t graph) const {
  LoweredGraph lowered = lower(graph);
  GraphBuilder builder(groups_[0], graph_name(graph), builtin_ops());
  for (NodeOptions& node : lowered.nodes) builder.add(std::move(node));
  for (const ValueRef& output : lowered.outputs) builder.output(output);
  return std::move(builder).build();
}

Graph Lowering::build_eviction() const {
  GraphBuilder builder(groups_[0], "eviction", builtin_ops());
  for (std::size_t index = 0; index < variables_.size(); ++index) {
    const Type& type = scenario_.variables[index].type;
    const ValueRef zeros =
        builder.add({.name = "zeros" + std::to_string(index),
                     .op = "Constant",
                     .attributes = {{"dtype", type.dtype}, {"value", to_tensor(filled(type, 0))}},
                     .placement = variables_[index].options().placement});
    builder.add({.name = "evict" + std::to_string(index),
                 .op = "Assign",
                 .inputs = {zeros},
                 .attributes = {{"variable", variables_[index]}}});
  }
  return std::move(builder).build();
}

}  // namespace rondo::stress
