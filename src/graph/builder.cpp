#include "core/fail.hpp"
#include "graph/graph_data.hpp"
#include "graph/inference.hpp"
#include "graph/placement.hpp"
#include "op/rules.hpp"
#include "rondo/graph.hpp"

namespace rondo {

struct GraphBuilder::State {
  GraphData graph;
  OpRegistry registry;
  std::size_t placed_nodes = 0;

  Node make_node(NodeOptions options) const {
    Node node{.name = std::move(options.name),
              .origin = std::move(options.origin),
              .inputs = std::move(options.inputs),
              .after = std::move(options.after)};
    try {
      node.op = registry.find(options.op);
      complete(node, options.attributes, options.placement);
    } catch (const Error& error) {
      const std::string unknown =
          fmt::format("{}{}node \"{}\"", node.origin, node.origin.empty() ? "" : ": ", node.name);
      throw Error(with_context(node.op ? describe(node) : unknown, error.status()));
    }
    return node;
  }

  void complete(Node& node, const Attributes& given, const std::optional<Placement>& wanted) const {
    node.attributes = checked_attributes(*node.op, given);
    for (const ValueRef& input : node.inputs) check_reference(graph, input);
    for (const ValueRef& earlier : node.after) check_reference(graph, earlier);
    if (node.op->variable_access != VariableAccess::none) {
      node.variable = node.attributes.get<Variable>("variable");
    }
    if (node.op->collective) node.op->collective(node.attributes, node.call.emplace());
    node.placement = place(graph, node, wanted);
    if (placed_nodes + node.placement.size() > max_placed_nodes) {
      fail(Code::resource_exhausted,
           "the graph is past the limit of {} nodes, where one on a group counts once a member",
           max_placed_nodes);
    }
  }
};

GraphBuilder::GraphBuilder(Group devices, std::string name, OpRegistry registry)
    : state_(std::make_unique<State>(
          State{{.name = std::move(name), .devices = std::move(devices)}, std::move(registry)})) {}

GraphBuilder::GraphBuilder(GraphBuilder&&) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&&) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

ValueRef GraphBuilder::add(NodeOptions node) {
  GraphData& graph = state_->graph;
  Node added = state_->make_node(std::move(node));
  graph.types.push_back(infer_node(graph, graph.types, added));
  if (added.op->is_feed) graph.feeds.push_back(graph.nodes.size());
  state_->placed_nodes += added.placement.size();
  graph.nodes.push_back(std::move(added));
  return {graph.nodes.size() - 1};
}

void GraphBuilder::output(const ValueRef& value) {
  check_reference(state_->graph, value);
  state_->graph.outputs.push_back(value);
}

Placement GraphBuilder::placement(const ValueRef& value) const {
  check_reference(state_->graph, value);
  return placement_of(state_->graph, value);
}

std::vector<TensorType> GraphBuilder::types(const ValueRef& value) const {
  const GraphData& graph = state_->graph;
  const Placement where = placement(value);
  std::vector<TensorType> types;
  for (const Device device : where.devices()) {
    types.push_back(graph.types[value.node].of(component_read(graph, value, device))[value.result]);
  }
  return types;
}

Graph GraphBuilder::build() && {
  GraphData empty{.name = state_->graph.name, .devices = state_->graph.devices};
  state_->graph.waits = make_wait_graph(state_->graph);
  state_->placed_nodes = 0;
  return std::exchange(state_->graph, std::move(empty)).freeze();
}

}  // namespace rondo
