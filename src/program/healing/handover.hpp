// Giving each process of a new runtime its part of the latest state that their memories hold.
#pragma once

#include <optional>
#include <string>

#include "program/healing/run_memory.hpp"
#include "runtime/process/cluster.hpp"

namespace rondo {

struct HandedState {
  /// Whether the program has ever started, in any of the processes.
  bool has_begun = false;
  /// This process's part of the state, with stand-ins for the other processes' copies of variables.
  std::optional<Checkpoint> state{};
  /// `MetricsFile::text` at that state.
  std::string metrics{};
  /// All that the memory need keep, once every process has come this far. Other states must go
  /// then, since a program whose graphs run together need not come to them again.
  Holdings holdings{};
  /// See `RestartPlan`.
  std::string lost_variable{};
};

/// Every process calls it. The memory gains what this process receives, and loses nothing that a
/// further loss could make it need. What it is given must last until the future has settled.
Future<HandedState> hand_over(const ProgramDefinition& program, Cluster& cluster,
                              std::uint64_t scope, RunMemory& memory);

}  // namespace rondo
