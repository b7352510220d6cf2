// A scenario in the terms of the public API: its groups, its variables, and its graphs as nodes of
// built-in ops.
#pragma once

#include <vector>

#include "rondo/graph.hpp"
#include "scenario.hpp"

namespace rondo::stress {

/// Made once for the process.
const OpRegistry& builtin_ops();
/// Sets those of `node.terms` that its op uses.
void set_terms(const Operation& node, Attributes& attributes);

/// The first node is the one `Input`: the step, as an i64 scalar.
struct LoweredGraph {
  std::vector<NodeOptions> nodes;
  std::vector<ValueRef> outputs;
};

class Lowering {
 public:
  /// The scenario must outlive it.
  explicit Lowering(const Scenario& scenario);

  [[nodiscard]] const Scenario& scenario() const noexcept { return scenario_; }
  [[nodiscard]] const std::vector<Group>& groups() const noexcept { return groups_; }
  [[nodiscard]] const std::vector<Variable>& variables() const noexcept { return variables_; }
  [[nodiscard]] Placement placement(const Place& place) const;

  [[nodiscard]] LoweredGraph lower(std::size_t graph) const;
  [[nodiscard]] Graph build(std::size_t graph) const;
  /// A graph without a feed that leaves every variable holding the host's memory, not a device's.
  [[nodiscard]] Graph build_eviction() const;

 private:
  const Scenario& scenario_;
  std::vector<Group> groups_;
  std::vector<Variable> variables_;
};

}  // namespace rondo::stress
