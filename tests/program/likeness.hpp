// Checking that two graphs are the same and do the same, without going through their text.
#pragma once

#include <vector>

#include "rondo/runtime.hpp"

namespace rondo::test {

/// In all but origins. Variables must be declared alike, and shared by the same nodes.
void check_same_graph(const Graph& got, const Graph& wanted);

/// The first run of a new runtime.
Outputs run_fresh(const Graph& graph, std::vector<Tensor> feeds = {});

void check_same_outputs(const Outputs& got, const Outputs& wanted);

/// Saves and loads `graph`, checks that it is the same, and gives what was loaded.
Graph reloaded(const Graph& graph, const OpRegistry& registry = OpRegistry::builtin());

/// Compares numbers and tensors by their bits, and variables by their declarations.
bool same_attribute(const Attribute& left, const Attribute& right);

}  // namespace rondo::test
