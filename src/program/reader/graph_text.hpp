// A graph as the file has it, before its nodes are read.
#pragma once

#include <vector>

#include "program/yaml/value.hpp"

namespace rondo {

/// The key and the value of a node that is written as `name: expression`, or null for any other.
const KeyedValue* short_form_of(const YamlValue& node);

struct GraphText {
  GraphText(const YamlValue* graph_name, const YamlValue& graph_body);

  /// The nodes of the long form, with those of the bodies within it.
  [[nodiscard]] std::vector<const YamlValue*> long_nodes() const;
  [[nodiscard]] bool has_optimizer() const;
  /// Whether an optimiser or an expression might change a variable.
  [[nodiscard]] bool may_train() const;

  /// Null for the one whose keys stand at the top level.
  const YamlValue* name = nullptr;
  const YamlValue* body = nullptr;
  /// With each list within the list spliced in.
  std::vector<const YamlValue*> nodes;
};

}  // namespace rondo
