// Keys that are equal only for equal things, under which what is made of those is cached or shared.
#pragma once

#include <string>

#include "graph/graph_data.hpp"

namespace rondo {

void append_key(std::string& key, const Placement& placement);
void append_key(std::string& key, const TensorType& type);
/// The overloads for attributes and for a node give false if the attributes are too large to be
/// worth it.
[[nodiscard]] bool append_key(std::string& key, const Attributes& attributes);
/// What it computes, and where; not what it is called, or what it reads.
[[nodiscard]] bool append_key(std::string& key, const Node& node);
void append_key(std::string& key, const ValueRef& value);
/// All of it but the extents of its Inputs.
[[nodiscard]] bool append_key(std::string& key, const GraphData& graph);

}  // namespace rondo
