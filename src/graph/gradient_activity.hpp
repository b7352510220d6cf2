// Which values of a graph depend on those by which gradients are wanted.
#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/meeting.hpp"
#include "graph/graph_data.hpp"

namespace rondo {

/// A value is active if it is a float, and is one of `by` or is computed from an active one. Only
/// active values need gradients. It speaks of the nodes that the graph had when it was made.
class Activity {
 public:
  Activity(const GraphData& graph, std::span<const ValueRef> by);

  [[nodiscard]] bool is_active(const ValueRef& value) const;
  /// Whether the node reads an active value.
  [[nodiscard]] bool reads_active(const Node& node) const;
  /// Whether the node may be given an active value by one that it meets by key.
  [[nodiscard]] bool meets_active(const Node& node) const;

 private:
  const GraphData& graph_;
  /// Pairs of a node and a result.
  std::set<std::pair<std::size_t, std::size_t>> by_;
  std::vector<bool> active_nodes_;
  std::unordered_set<Meeting, Meeting::Hash> active_meetings_;
};

}  // namespace rondo
