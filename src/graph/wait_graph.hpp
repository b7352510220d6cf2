// A graph cut down to its waits: the places where a run can be held up by another, and the order
// among them. Nodes that only compute are left out, since they always end.
#pragma once

#include <cstddef>
#include <vector>

#include "core/meeting.hpp"
#include "rondo/variable.hpp"

namespace rondo {

struct GraphData;

struct WaitGraph {
  /// One device's use of a key.
  struct Use {
    std::size_t node = 0;
    /// The member's place in the node's own placement.
    std::size_t rank = 0;
    /// The meeting's place in `meetings`.
    std::size_t meeting = 0;
    std::size_t participant = 0;
    std::size_t vertex = 0;
  };

  /// A run's turn at one copy of a variable.
  struct Turn {
    const VariableOptions* variable = nullptr;
    Device device;
    /// The vertex that waits for the turn, and the one after which it is passed on.
    std::size_t taken = 0;
    std::size_t passed = 0;
    /// The vertex after which a run that spans processes passes it on.
    std::size_t passed_if_shared = 0;
  };

  std::vector<Meeting> meetings;
  /// In the order in which they are numbered.
  std::vector<Use> uses;
  std::vector<Turn> turns;
  /// By vertex. An edge always leads to a later one. A vertex that is no use or turn joins several.
  std::vector<std::vector<std::size_t>> successors;
};

WaitGraph make_wait_graph(const GraphData& graph);

}  // namespace rondo
