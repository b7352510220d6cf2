// Bodies: the graphs that nodes such as If and Loop hold as attributes.
#pragma once

#include <string_view>
#include <vector>

#include "graph/graph_data.hpp"

namespace rondo {

struct NamedBody {
  std::string_view attribute;
  Graph graph;
};

bool takes_bodies(const OpDefinition& op) noexcept;
/// The names point into the node.
std::vector<NamedBody> bodies_of(const Node& node);

/// Throws `unimplemented` for an op that reaches beyond the member that runs it.
void check_op_in_body(const OpDefinition& op);
/// Throws unless each member of the node could run each of its bodies alone.
void check_bodies(const Node& node);

/// A copy of `body`, with all its nodes on that device.
Graph placed_on(const Graph& body, Device device);

/// The first node that may have an effect, or give other results a second time, in the graph or in
/// the bodies and decompositions within it. Null if there is none.
const Node* find_impure_node(const GraphData& graph);

}  // namespace rondo
