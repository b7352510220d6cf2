// What identifies a run that spans processes, and what they compare to be sure that it is the same
// run in each.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "cluster/spread.hpp"
#include "graph/graph_data.hpp"
#include "runtime/process/callers.hpp"

namespace rondo {

class VariableTable;
struct VariableRecord;

/// A graph or an eager call, as far as other processes have to do with it. It points into that.
struct CallOutline {
  struct State {
    const Variable* variable = nullptr;
    VariableRecord* record = nullptr;
    /// Whether the variable's first op depends on the value that it has.
    bool is_read = false;
    bool is_written = false;
  };

  /// The processes that have any of its nodes, and their hash.
  Processes processes;
  std::uint64_t process_hash = 0;
  /// Of names, ops, places and edges, which are the same however the graph was built.
  std::uint64_t structure = 0;
  /// Of all those and every attribute.
  std::uint64_t content = 0;
  std::vector<State> variables;

  void span(Processes spanned);
  /// Whether that process takes part, and others too.
  [[nodiscard]] bool is_shared_by(std::size_t process) const noexcept {
    return processes.size() > 1 && std::ranges::binary_search(processes, process);
  }
};

CallOutline outline_of(const GraphData& graph, const Spread& spread, VariableTable& variables);

/// Part of each process's vote.
struct Stamp {
  std::uint64_t content = 0;
  /// Of the variables whose first values it uses, and of the calls that gave its inputs.
  std::uint64_t first_values = 0;
  std::uint64_t inputs = 0;
  /// Of what its updates of replicated variables rest on; see `Lineage::premise`.
  std::uint64_t premises = 0;
  CallProgress progress;
  /// See `running_callback`.
  std::uint64_t callback = 0;

  /// What the two disagree on, and what to do about that, or nothing.
  [[nodiscard]] std::string_view difference_from(const Stamp& other) const noexcept;
};

/// Where a run that spans processes is voted on.
struct VoteContext {
  TopicId topic;
  Processes processes;
  /// Empty unless it is the host's own call.
  std::optional<std::uint64_t> thread;
  std::uint64_t agreements = 0;
  Stamp stamp;
};

/// Numbers a call of the host's, which meets those with the same `scope`. These calls must not
/// overlap. Throws for a thread that has no identity.
VoteContext next_vote_context(Callers& callers, const Spread& spread, const CallOutline& call,
                              std::uint64_t scope, bool is_ordered);

}  // namespace rondo
