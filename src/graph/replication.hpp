// Proving that a value is the same on every member of its group, and so that the copies of a
// variable stay equal. It rests on the ops alone: values that merely happen to be equal do not
// count.
#pragma once

#include <cstddef>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/graph_data.hpp"
#include "rondo/function_ref.hpp"

namespace rondo {

/// Whether a runtime makes its copies equal, or leaves them all uninitialised, and may treat them
/// as replicas.
bool starts_replicated(const Variable& variable) noexcept;

/// What one run of a graph does to the equality of copies. The graph must outlive it.
class Replication {
 public:
  /// `is_replicated` is asked once for each variable, and says how the run finds it. `is_fed_alike`
  /// is asked for each Input on a group, with its place among the graph's Input nodes.
  Replication(const GraphData& graph, FunctionRef<bool(const Variable&)> is_replicated,
              FunctionRef<bool(std::size_t input, const Node&)> is_fed_alike);

  /// Whether every member that has or reads the value gets the same bits.
  [[nodiscard]] bool is_equal(const ValueRef& value) const noexcept;
  /// Whether the variable's copies are equal after the run. The graph must use it.
  [[nodiscard]] bool leaves_replicated(const Variable& variable) const;
  /// `invalid_argument` if the run updates a variable that is declared `replicated` from values
  /// that differ by rank. The message names the update, and the node at which they begin to differ.
  [[nodiscard]] const Status& refusal() const noexcept { return refusal_; }

 private:
  /// The node at which a value begins to differ by rank, if it does.
  using Cause = std::optional<std::size_t>;

  [[nodiscard]] Cause cause_in_inputs(std::size_t index) const;
  [[nodiscard]] Cause cause_of_op(std::size_t index) const;
  [[nodiscard]] Cause cause_of_state_op(std::size_t index, Cause& state);

  const GraphData& graph_;
  /// By node.
  std::vector<Cause> causes_;
  std::unordered_map<const VariableOptions*, Cause> variables_;
  Status refusal_;
};

}  // namespace rondo
