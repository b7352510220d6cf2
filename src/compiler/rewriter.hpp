// How a pass builds its new graph from the old one.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/graph_data.hpp"

namespace rondo {

/// A pass goes through the old nodes, and keeps, replaces or skips each. What a node reads must
/// have been kept or replaced before it. The new graph has no `waits`: the old one's hold for it.
class Rewriter {
 public:
  explicit Rewriter(const GraphData& old);

  /// What stands for an old value.
  [[nodiscard]] ValueRef mapped(const ValueRef& value) const;
  /// A node that names old values, as one that names the new.
  [[nodiscard]] Node mapped(Node node) const;

  void keep(std::size_t index) { replace(index, old_.nodes[index]); }
  /// By a node that names old values, and has the same types.
  void replace(std::size_t index, Node node);
  /// By new values, one a result, which lie on the same devices.
  void replace(std::size_t index, std::span<const ValueRef> results);

  /// Adds a node that names new values, and gives its first result.
  ValueRef add(Node node);
  /// Adds a node of a built-in op in the place of an old node, whose name and devices it takes, and
  /// gives its first result.
  ValueRef add(const Node& like, std::string_view op, std::vector<ValueRef> inputs,
               const Attributes& attributes);

  [[nodiscard]] Graph finish() &&;

 private:
  ValueRef append(Node node, NodeTypes types);

  const GraphData& old_;
  GraphData new_;
  /// By old node, where its results start in `results_`. A task has one entry too.
  std::vector<std::size_t> firsts_{0};
  std::vector<ValueRef> results_;
};

/// The graph with `change` applied to those nodes, which are in order; itself if there are none.
Graph with_changed_nodes(const Graph& graph, std::span<const std::size_t> nodes,
                         FunctionRef<void(std::size_t, Node&)> change);

/// By node: those that read it or wait for it, in order.
std::vector<std::vector<std::size_t>> readers_of(const GraphData& graph);
/// By node: whether one of its results is an output.
std::vector<bool> outputs_of(const GraphData& graph);

/// Whether each member of `reader` reads its own device's component.
bool reads_in_place(const GraphData& graph, const Node& reader, const ValueRef& value);

}  // namespace rondo
