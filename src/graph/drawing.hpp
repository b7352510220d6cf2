// Graphs as one picture, in Graphviz's DOT language.
#pragma once

#include <span>
#include <string>

#include "graph/graph_data.hpp"

namespace rondo {

/// Draws the graphs. Those that use one key are joined through it.
std::string draw(std::span<const Graph> graphs);

}  // namespace rondo
