// The entry `minimize` among a graph's nodes: the gradients of a loss, their sums over the ranks,
// and an optimiser's updates.
#pragma once

#include "program/expressions/expression_reader.hpp"

namespace rondo {

/// The key's value, or null if the item of `nodes` is no such entry.
const YamlValue* loss_of_entry(const YamlValue& item);

void add_optimizer_entry(const YamlValue& entry, GraphReader& graph, ExpressionReader& expressions,
                         Declarations& declarations);

}  // namespace rondo
