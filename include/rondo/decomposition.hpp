// How an op is defined in terms of others.
//
//   op.decomposition = [](Decomposition& node) {  // For x * sigmoid(x).
//     const ValueRef x = node.inputs[0];
//     return std::vector{node.add("Mul", {x, node.add("Sigmoid", {x})})};
//   };
#pragma once

#include <span>
#include <string>
#include <vector>

#include "rondo/export.h"
#include "rondo/graph.hpp"

namespace rondo {

/// Valid for one call of an op's decomposition, which is made as a node is added to a graph. It
/// speaks for one member, so it may add no state op and no collective.
class RONDO_API Decomposition {
 public:
  const Attributes& attributes;
  const std::span<const ValueRef> inputs;

  /// Adds a node where the decomposed node runs, and gives its first result.
  ValueRef add(std::string op, std::vector<ValueRef> operands, Attributes given = {});
  /// A scalar with the dtype of `like`.
  [[nodiscard]] ValueRef constant(double value, const ValueRef& like);
  /// Each member's, in rank order. Shapes may differ, or be partly unknown.
  [[nodiscard]] std::vector<TensorType> types(const ValueRef& value) const;

 private:
  friend struct GraphData;
  Decomposition(const Attributes& of_node, std::span<const ValueRef> stand_ins,
                GraphBuilder& builder, const Placement& placement) noexcept
      : attributes(of_node), inputs(stand_ins), builder_(builder), placement_(placement) {}

  GraphBuilder& builder_;
  const Placement& placement_;
};

}  // namespace rondo
