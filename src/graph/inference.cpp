#include "graph/inference.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/placement.hpp"
#include "op/rules.hpp"

namespace rondo {
namespace {

const TensorType& input_type(const GraphData& graph, std::span<const NodeTypes> earlier,
                             const ValueRef& input, Device device) {
  return earlier[input.node].of(component_read(graph, input, device))[input.result];
}

std::vector<TensorType> infer_member(const GraphData& graph, std::span<const NodeTypes> earlier,
                                     const Node& node, std::size_t rank) {
  const Device device = node.placement.devices()[rank];
  std::vector<TensorType> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueRef& input : node.inputs)
    inputs.push_back(input_type(graph, earlier, input, device));
  const TensorType variable = node.variable ? variable_type(*node.variable, device) : TensorType{};
  std::vector<TensorType> results = infer_results(
      *node.op,
      {node.attributes, inputs, rank, node.placement.size(), node.variable ? &variable : nullptr});
  if (!node.call && !node.op->is_feed) {
    find_kernel(*node.op, DeviceKind::cpu, kernel_dtype(*node.op, inputs, results));
  }
  return results;
}

void check_members_agree(const GraphData& graph, std::span<const NodeTypes> earlier,
                         const Node& node) {
  const auto signature = [&](Device device) {
    return Signature{device, *node.call, input_type(graph, earlier, node.inputs[0], device)};
  };
  const Signature first = signature(node.placement.devices()[0]);
  for (const Device device : node.placement.devices()) check_agreement(first, signature(device));
}

NodeTypes fed_types(const Node& node, const TensorType& declared, const TensorType& fed) {
  if (fed.dtype != declared.dtype || !compatible(fed.shape, declared.shape)) {
    refuse("{}: it takes {}, but is fed {}", describe(node), to_string(declared), to_string(fed));
  }
  NodeTypes types;
  types.push_back({&fed, 1});
  return types;
}

}  // namespace

TensorType variable_type(const Variable& variable, Device device) {
  const VariableOptions& options = variable.options();
  if (options.reshapable) return {options.dtype, Shape::unranked()};
  return {options.dtype, variable.shape(*options.placement.rank_of(device))};
}

NodeTypes infer_node(const GraphData& graph, std::span<const NodeTypes> earlier, const Node& node) {
  NodeTypes types;
  const std::size_t ranks = node.placement.size();
  std::size_t rank = 0;
  try {
    for (; rank < ranks; ++rank) types.push_back(infer_member(graph, earlier, node, rank));
    if (node.call) check_members_agree(graph, earlier, node);
  } catch (const Error& error) {
    // A fault that the first member did not have belongs to one device.
    const bool own = rank > 0 && rank < ranks;
    throw Error(with_context(own ? describe(node, node.placement.devices()[rank]) : describe(node),
                             error.status()));
  }
  return types;
}

std::vector<NodeTypes> infer_graph(const GraphData& graph, std::span<const TensorType> feeds) {
  if (feeds.size() < graph.feeds.size()) {
    refuse("{}: it is not fed", describe(graph.nodes[graph.feeds[feeds.size()]]));
  }
  if (feeds.size() > graph.feeds.size()) {
    refuse("the graph has {}, but is fed {}", counted(graph.feeds.size(), "Input node"),
           counted(feeds.size(), "tensor"));
  }
  if (feeds.empty()) return graph.types;

  std::vector<NodeTypes> types;
  types.reserve(graph.nodes.size());
  auto feed = feeds.begin();
  for (const Node& node : graph.nodes) {
    types.push_back(node.op->is_feed ? fed_types(node, graph.types[types.size()].of(0)[0], *feed++)
                                     : infer_node(graph, types, node));
  }
  return types;
}

}  // namespace rondo
