// Working out the type of every component, and making the checks that need only types.
#pragma once

#include <span>
#include <vector>

#include "graph/graph_data.hpp"

namespace rondo {

/// `earlier` holds the types of the nodes above this one. An Error names the node.
NodeTypes infer_node(const GraphData& graph, std::span<const NodeTypes> earlier, const Node& node);

/// The types of all nodes, for feeds of these types. Throws if the graph does not take them.
std::vector<NodeTypes> infer_graph(const GraphData& graph, std::span<const TensorType> feeds);

/// What one member of a node that the rendezvous carries out brings to it. It points into both.
Signature signature_of(const GraphData& graph, std::span<const NodeTypes> types, std::size_t node,
                       std::size_t rank);

/// The type of the copy of `variable` on `device`, as far as it is known before a run.
TensorType variable_type(const Variable& variable, Device device);

}  // namespace rondo
