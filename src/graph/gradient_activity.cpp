#include "graph/gradient_activity.hpp"

#include <algorithm>

namespace rondo {

Activity::Activity(const GraphData& graph, std::span<const ValueRef> by)
    : graph_(graph), active_nodes_(graph.nodes.size()) {
  for (const ValueRef& value : by) by_.emplace(value.node, value.result);
  // A node may be written above the one that it meets, which takes one more sweep to see.
  for (bool has_news = true; has_news;) {
    has_news = false;
    for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      const bool reads = !node.op->stops_gradient && reads_active(node);
      active_nodes_[index] = reads || meets_active(node);
      if (!reads || !node.has_key()) continue;
      for (const Device device : node.placement.devices()) {
        has_news |= active_meetings_.insert(Meeting::of(*node.call, device)).second;
      }
    }
  }
}

bool Activity::is_active(const ValueRef& value) const {
  return is_float(graph_.types[value.node].of(0)[value.result].dtype) &&
         (active_nodes_[value.node] || by_.contains({value.node, value.result}));
}

bool Activity::reads_active(const Node& node) const {
  return std::ranges::any_of(node.inputs, [&](const ValueRef& input) { return is_active(input); });
}

bool Activity::meets_active(const Node& node) const {
  if (!node.has_key()) return false;
  // A send and a barrier give only their own input.
  const CollectiveKind kind = node.call->kind;
  if (kind == CollectiveKind::send || kind == CollectiveKind::barrier) return false;
  return std::ranges::any_of(node.placement.devices(), [&](Device device) {
    return active_meetings_.contains(Meeting::of(*node.call, device));
  });
}

}  // namespace rondo
