// What a GraphBuilder holds.
#pragma once

#include "graph/graph_data.hpp"

namespace rondo {

struct GraphBuilder::State {
  GraphData graph;
  OpRegistry registry;
  std::size_t placed_nodes = 0;
};

}  // namespace rondo
