#include "graph/placement.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace rondo {
namespace {

void check_declared(const GraphData& graph, const Placement& placement) {
  for (const Device device : placement.devices()) {
    if (!graph.devices.rank_of(device)) {
      fail(Code::not_found, "{} is not one of the graph's devices", to_string(device));
    }
  }
}

Placement default_placement(const GraphData& graph, const Node& node) {
  if (node.variable) return node.variable->options().placement;
  for (const ValueRef& input : node.inputs) {
    if (Placement placement = placement_of(graph, input); placement.group() != nullptr) {
      return placement;
    }
  }
  return node.inputs.empty() ? graph.devices[0] : placement_of(graph, node.inputs[0]);
}

// Some of the copies may be read alone, but all are written together: that is how a failed run can
// tell that it left them uneven.
void check_state_op(const Node& node, const Placement& placement) {
  const Placement& home = node.variable->options().placement;
  const bool has_copies = std::ranges::all_of(
      placement.devices(), [&](Device device) { return home.rank_of(device).has_value(); });
  const bool writes = node.op->variable_access != VariableAccess::reads;
  if (!has_copies || (writes && placement.size() != home.size())) {
    refuse("it is placed on {}, but must run where variable \"{}\" is, on {}; leave its device out",
           to_string(placement), node.variable->options().name, to_string(home));
  }
}

void check_keyed(const GraphData& graph, const CollectiveCall& call, const Placement& placement) {
  if (call.is_point_to_point()) return check_declared(graph, call.peer);
  check_declared(graph, *call.group);
  for (const Device device : placement.devices()) {
    if (!call.group->rank_of(device)) {
      refuse("it runs on {}, which is not a member of its group \"{}\"", to_string(device),
             call.group->name());
    }
  }
}

}  // namespace

void check_reference(const GraphData& graph, const ValueRef& value) {
  if (value.node >= graph.nodes.size()) {
    fail(Code::not_found, "there is no node number {} in this graph yet", value.node);
  }
  const Node& node = graph.nodes[value.node];
  if (const std::size_t results = graph.types[value.node].result_count(); value.result >= results) {
    refuse("there is no \"{0}:{1}\": {2} \"{0}\" has {3}", node.name, value.result, node.op->name,
           counted(results, "result"));
  }
  if (value.component && !node.placement.rank_of(*value.component)) {
    refuse("there is no \"{0}@{1}\": \"{0}\" is on {2}", node.name, to_string(*value.component),
           to_string(node.placement));
  }
}

Placement placement_of(const GraphData& graph, const ValueRef& value) {
  return value.component ? Placement(*value.component) : graph.nodes[value.node].placement;
}

Placement place(const GraphData& graph, const Node& node, const std::optional<Placement>& wanted) {
  Placement placement = wanted ? *wanted : default_placement(graph, node);
  check_declared(graph, placement);
  if (node.variable) {
    check_declared(graph, node.variable->options().placement);
    check_state_op(node, placement);
  }
  if (node.has_key()) {
    check_keyed(graph, *node.call, placement);
  } else if ((node.op->needs_group || node.call) && placement.group() == nullptr) {
    refuse("it must run on a group, but is on {} alone; give it a group as its device, such as {}",
           to_string(placement), graph.devices.name());
  }
  if (node.op->has_input_a_member && node.inputs.size() != placement.size()) {
    refuse("it takes one input a member, but has {} for {}", node.inputs.size(),
           counted(placement.size(), "member"));
  }
  return placement;
}

std::optional<std::size_t> component_for(const GraphData& graph, const ValueRef& value,
                                         Device device) {
  const Placement& placement = graph.nodes[value.node].placement;
  if (placement.group() == nullptr) return 0;
  return placement.rank_of(value.component.value_or(device));
}

std::size_t component_read(const GraphData& graph, const ValueRef& value, Device device) {
  if (const auto rank = component_for(graph, value, device)) return *rank;
  const Node& source = graph.nodes[value.node];
  if (source.name.empty()) {
    refuse("an input is on {}, which does not have {}; give it one component, or run it there",
           to_string(source.placement), to_string(device));
  }
  const std::string name =
      value.result == 0 ? source.name : fmt::format("{}:{}", source.name, value.result);
  refuse(
      "its input \"{0}\" is on {1}, which does not have {2}; name one component, as in \"{0}@{3}\"",
      name, to_string(source.placement), to_string(device),
      to_string(source.placement.devices()[0]));
}

}  // namespace rondo
