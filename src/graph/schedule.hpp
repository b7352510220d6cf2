// The checks of graphs against each other that need no data, for a schedule known in advance.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/graph_data.hpp"

namespace rondo {

/// Runs that follow one another: the graphs in turn, `rounds` times over.
struct Sequence {
  std::vector<const GraphData*> graphs;
  std::int64_t rounds = 1;
  /// Whether data decides how often each graph runs. Only its first run is then certain.
  bool is_open_ended = false;
};

/// Sequences that run side by side. A stage starts when the one before it has ended.
struct Stage {
  std::string origin;
  std::vector<Sequence> sequences;
};

/// Throws `invalid_argument` for two sequences that race for a key, or for members that disagree,
/// and `deadlock` for a wait that can never end. It claims only what is certain, and takes about as
/// long for any number of rounds.
void check_schedule(std::span<const Stage> stages);

}  // namespace rondo
