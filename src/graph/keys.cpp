#include "graph/keys.hpp"

#include "graph/key_parts.hpp"

namespace rondo {

void append_key(std::string& key, const Placement& placement) { keys::put(key, placement); }

void append_key(std::string& key, const TensorType& type) { keys::put(key, type); }

bool append_key(std::string& key, const Attributes& attributes) {
  return keys::put_attributes(key, attributes);
}

bool append_key(std::string& key, const Node& node) {
  keys::put(key, reinterpret_cast<std::uintptr_t>(node.op.get()));
  keys::put(key, node.inputs.size());
  append_key(key, node.placement);
  return node.op->is_feed || append_key(key, node.attributes);
}

void append_key(std::string& key, const ValueRef& value) {
  keys::put(key, value.node);
  keys::put(key, 2 * value.result + (value.component ? 1 : 0));
  if (value.component) keys::put(key, *value.component);
}

bool append_key(std::string& key, const GraphData& graph) {
  keys::put(key, graph.nodes.size());
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.task || !append_key(key, node)) return false;
    if (node.body && !append_key(key, *GraphData::of(*node.body))) return false;
    keys::put(key, std::string_view(node.name));
    keys::put(key, std::string_view(node.origin));
    keys::put(key, node.after.size());
    keys::put(key, graph.types[index].of(0)[0].dtype);
    for (const ValueRef& value : node.inputs) append_key(key, value);
    for (const ValueRef& value : node.after) append_key(key, value);
  }
  for (const ValueRef& value : graph.outputs) append_key(key, value);
  return true;
}

}  // namespace rondo
