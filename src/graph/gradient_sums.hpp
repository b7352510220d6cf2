// Collecting the terms of each value's gradient, from wherever the value was read.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "graph/graph_data.hpp"

namespace rondo {

/// Also adds the backward pass's nodes, so that all are named alike. What it is given must outlive
/// it. A `value` here is a node's result, and its `component` counts only where that is said.
class GradientSums {
 public:
  GradientSums(GraphBuilder& builder, const GradientOptions& options)
      : builder_(builder), graph_(GraphData::of(builder)), options_(options) {}

  [[nodiscard]] const GraphData& graph() const noexcept { return graph_; }

  /// Makes the names of the nodes that follow say which node's gradient they serve.
  void work_on(std::size_t node) { subject_ = graph_.nodes[node].name; }
  ValueRef add(const Placement& placement, std::string op, std::vector<ValueRef> inputs,
               Attributes attributes = {});
  /// A scalar with the dtype of `like`.
  ValueRef constant(const Placement& placement, double number, const ValueRef& like);
  /// With the type and the placement of `like`, which may name a component.
  ValueRef zeros(const ValueRef& like);

  /// Takes the gradient by `input` of those who read it, one on each device of `term`.
  void give(const ValueRef& input, const ValueRef& term);

  [[nodiscard]] bool has_terms(const ValueRef& value) const;
  /// The sum of all its terms, placed as the value is. Asking again adds no nodes.
  ValueRef total(const ValueRef& value);

 private:
  ValueRef sum(const Placement& placement, const std::vector<ValueRef>& terms);

  GraphBuilder& builder_;
  const GraphData& graph_;
  const GradientOptions& options_;
  std::string subject_;
  std::size_t added_ = 0;
  /// By value, or by component for the terms that belong to only one member of a group.
  std::map<ValueRef, std::vector<ValueRef>> terms_;
};

}  // namespace rondo
