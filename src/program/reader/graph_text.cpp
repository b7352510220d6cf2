#include "program/reader/graph_text.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "program/expressions/optimizer_entry.hpp"

namespace rondo {
namespace {

void splice(std::span<const YamlValue> list, std::vector<const YamlValue*>& nodes) {
  for (const YamlValue& item : list) {
    if (item.is(YamlValue::Kind::list)) {
      splice(item.list(), nodes);
    } else if (item.is(YamlValue::Kind::mapping)) {
      nodes.push_back(&item);
    } else {
      item.refuse("expected a node, as name: expression or {{name: ..., op: ...}}, not {}{}",
                  item.describe(),
                  item.is(YamlValue::Kind::scalar) && item.text().ends_with(')')
                      ? "; within [...], put quotes around an expression that has commas"
                      : "");
    }
  }
}

}  // namespace

const KeyedValue* short_form_of(const YamlValue& node) {
  const KeyedValue* found = nullptr;
  for (const KeyedValue& entry : node.mapping()) {
    const std::string_view key = entry.key.text();
    if (key == "device") continue;
    if (found != nullptr || key == "name" || key == "op" || key == "inputs") return nullptr;
    found = &entry;
  }
  return loss_of_entry(node) == nullptr ? found : nullptr;
}

GraphText::GraphText(const YamlValue* graph_name, const YamlValue& graph_body)
    : name(graph_name), body(&graph_body) {
  const YamlValue* const listed = body->find("nodes");
  if (listed == nullptr) body->refuse("a graph needs the key \"nodes\"");
  if (listed->is(YamlValue::Kind::mapping))
    listed->refuse("key \"nodes\": expected a list, not a mapping; start each node with \"- \"");
  splice(body->list_at("nodes"), nodes);
}

std::vector<const YamlValue*> GraphText::long_nodes() const {
  std::vector<const YamlValue*> all = nodes;
  for (std::size_t index = 0; index < all.size(); ++index) {
    for (const KeyedValue& entry : all[index]->mapping()) {
      if (entry.value.is(YamlValue::Kind::mapping)) splice(entry.value.list_at("nodes"), all);
    }
  }
  std::erase_if(all, [](const YamlValue* node) { return node->find("op") == nullptr; });
  return all;
}

bool GraphText::has_optimizer() const {
  return std::ranges::any_of(nodes,
                             [](const YamlValue* node) { return loss_of_entry(*node) != nullptr; });
}

bool GraphText::may_train() const {
  return has_optimizer() || std::ranges::any_of(nodes, [](const YamlValue* node) {
           const KeyedValue* const written = short_form_of(*node);
           return written != nullptr && written->value.is(YamlValue::Kind::scalar) &&
                  lower_case(written->value.text()).find("assign") != std::string::npos;
         });
}

}  // namespace rondo
