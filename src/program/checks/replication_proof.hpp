// Following a program's schedule to prove which variables and outputs are the same on all ranks.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <vector>

#include "program/definition.hpp"

namespace rondo {

/// The program must outlive it.
class ReplicationProof {
 public:
  /// The proof stands before the first entry.
  explicit ReplicationProof(const ProgramDefinition& program);

  /// Goes on to that entry of `run`, if it is not there yet. Throws `invalid_argument` if an entry
  /// on the way updates a variable that is declared replicated from values that differ by rank.
  void advance_to(std::size_t entry);

  /// Between any two runs of the entry, or once it has ended.
  [[nodiscard]] bool is_replicated(const Variable& variable, bool has_ended) const;
  /// In the graph's latest run so far.
  [[nodiscard]] bool is_output_equal(std::size_t graph, std::size_t output) const;

  /// Throws as `advance_to` does, for the whole program and for graphs that never run.
  static void check(const ProgramDefinition& program);

 private:
  /// The variables whose copies may differ.
  using Diverged = std::set<const VariableOptions*>;

  struct Effect {
    Diverged before;
    Diverged after;
    std::vector<bool> equal_outputs;
  };

  void follow(const RunEntry& entry);
  void follow_best_copies(const Monitor& monitor);
  const Diverged& run(std::size_t graph, const Diverged& before);

  const ProgramDefinition& program_;
  std::size_t entries_ = 0;
  Diverged during_;
  Diverged after_;
  /// By graph: that of its latest run.
  std::vector<std::optional<Effect>> effects_;
};

}  // namespace rondo
