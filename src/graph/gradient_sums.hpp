// Collecting the terms of each value's gradient, from wherever the value was read.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/graph_data.hpp"

namespace rondo {

/// The dtype in which the gradient of a value is summed and passed on.
constexpr DType gradient_dtype(DType dtype) noexcept {
  return dtype == DType::f16 || dtype == DType::bf16 ? DType::f32 : dtype;
}

/// Sums each value's gradients, and adds the backward pass's nodes, so that all are named alike.
/// What it is given must outlive it. A `value` here is a node's result, and its `component` counts
/// only where that is said.
class GradientSums {
 public:
  GradientSums(GraphBuilder& builder, const OpRegistry& registry, const GradientOptions& options)
      : builder_(builder), graph_(GraphData::of(builder)), registry_(registry), options_(options) {}

  [[nodiscard]] const GraphData& graph() const noexcept { return graph_; }
  [[nodiscard]] const OpRegistry& registry() const noexcept { return registry_; }
  [[nodiscard]] DType dtype_of(const ValueRef& value) const;

  /// Makes the names of the nodes that follow say which node's gradient they serve.
  void work_on(std::size_t node) { subject_ = graph_.nodes[node].name; }
  ValueRef add(const Placement& placement, std::string op, std::vector<ValueRef> inputs,
               Attributes attributes = {});
  ValueRef constant(const Placement& placement, double number, DType dtype);
  /// `value` itself if it has that dtype, and otherwise a cast that is placed so.
  ValueRef converted(const Placement& placement, const ValueRef& value, DType dtype);
  /// A gradient with the shape and the placement of `like`, which may name a component.
  ValueRef zeros(const ValueRef& like);

  /// Takes the gradient by `input` of those who read it, one on each device of `term`, which has
  /// the `gradient_dtype`.
  void give(const ValueRef& input, const ValueRef& term);

  [[nodiscard]] bool has_terms(const ValueRef& value) const;
  /// The sum of all its terms, placed as the value is. Asking again adds no nodes.
  ValueRef total(const ValueRef& value);
  /// The sum of the totals of `aliases`, on each device of `value` that they share with it. One
  /// of them must have terms.
  ValueRef total(const ValueRef& value, std::span<const ValueRef> aliases);

 private:
  ValueRef sum(const Placement& placement, const std::vector<ValueRef>& terms);

  GraphBuilder& builder_;
  const GraphData& graph_;
  const OpRegistry& registry_;
  const GradientOptions& options_;
  std::string subject_;
  std::size_t added_ = 0;
  /// By value, or by component for the terms that belong to only one member of a group.
  std::map<ValueRef, std::vector<ValueRef>> terms_;
};

}  // namespace rondo
