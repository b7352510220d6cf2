// Where a node runs, and which component of an input each of its members reads.
#pragma once

#include <cstddef>
#include <optional>

#include "graph/graph_data.hpp"

namespace rondo {

/// Throws unless `value` names a result, and a component, that the graph has.
void check_reference(const GraphData& graph, const ValueRef& value);

/// Where `value` is: one device if it names a component.
Placement placement_of(const GraphData& graph, const ValueRef& value);

/// Where a node goes that asked for `wanted`. Throws if it cannot run there.
Placement place(const GraphData& graph, const Node& node, const std::optional<Placement>& wanted);

/// The rank of the component of `value` that is meant on `device`, if one is.
std::optional<std::size_t> component_for(const GraphData& graph, const ValueRef& value,
                                         Device device);

/// The component of an input that `device` reads, as `component_for` gives it. Throws if there is
/// none.
std::size_t component_read(const GraphData& graph, const ValueRef& value, Device device);

}  // namespace rondo
