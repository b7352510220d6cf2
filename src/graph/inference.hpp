// Working out the type of every component, and making the checks that need only types.
#pragma once

#include <span>
#include <vector>

#include "graph/graph_data.hpp"

namespace rondo {

/// `earlier` holds the types of the nodes above this one. An Error names the node.
NodeTypes infer_node(const GraphData& graph, std::span<const NodeTypes> earlier, const Node& node);

/// The types of all nodes, for feeds of these types. Throws if the graph does not take them. It is
/// empty if the feeds tell nothing that the graph's own types do not.
std::vector<NodeTypes> infer_graph(const GraphData& graph, std::span<const TensorType> feeds);

/// The types that the graph declares, one a feed.
std::vector<TensorType> feed_types(const GraphData& graph);

/// A copy of `graph`, but for Inputs that take these types, one a feed.
Graph with_feed_types(const GraphData& graph, std::span<const TensorType> feeds);

/// The type that a reader on that device sees.
const TensorType& type_read(const GraphData& graph, std::span<const NodeTypes> types,
                            const ValueRef& value, Device device);

/// What an op's rules see of one member of a node. It points into the node, and into itself.
class MemberInference : public Inference {
 public:
  MemberInference(const GraphData& graph, std::span<const NodeTypes> types, const Node& node,
                  std::size_t member);
  MemberInference(const Node& node, std::size_t member, std::vector<TensorType> input_types);
  MemberInference(const MemberInference&) = delete;
  MemberInference& operator=(const MemberInference&) = delete;

 private:
  std::vector<TensorType> input_types_;
  TensorType variable_type_;
};

inline bool all_known(std::span<const TensorType> types) noexcept {
  return std::ranges::all_of(types, &Shape::is_known, &TensorType::shape);
}

/// Whether a member of that node could refuse its data.
bool may_fail(const GraphData& graph, std::size_t node);

/// Nanoseconds on one core, roughly, for known shapes.
double cost_of(const OpDefinition& op, const Inference& member,
               std::span<const TensorType> results);

/// What one member of a node that the rendezvous carries out brings to it. It points into both.
Signature signature_of(const GraphData& graph, std::span<const NodeTypes> types, std::size_t node,
                       std::size_t rank);

/// The type of the copy of `variable` on `device`, as far as it is known before a run.
TensorType variable_type(const Variable& variable, Device device);

}  // namespace rondo
