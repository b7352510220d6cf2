// Taking a program's whole state out of its runtime and its graphs, and putting one back.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "program/checkpoint/position.hpp"
#include "program/checkpoint/variable_set.hpp"

namespace rondo {

/// This class's calls are for when no run is in flight. What it is given must outlive it.
class ProgramState {
 public:
  /// Without `takes_constants`, it leaves out the variables that no graph writes to.
  ProgramState(const ProgramDefinition& program, std::span<GraphRunner> graphs, Runtime& runtime,
               bool takes_constants);

  /// The names of the variables that some graph writes to.
  [[nodiscard]] const std::set<std::string>& written() const noexcept { return written_; }
  /// What this process has of those, as they are declared.
  [[nodiscard]] std::size_t written_bytes() const;

  /// The entry of `run` that is under way or was last, and the places of its strands.
  [[nodiscard]] std::size_t entry() const noexcept { return entry_; }
  [[nodiscard]] std::vector<StrandPosition>& strands() { return position_[entry_]; }
  void open_entry(std::size_t entry);
  [[nodiscard]] bool has_entry_ended() const;
  [[nodiscard]] bool has_ended() const;
  /// As `step 12 of graph "train"`.
  [[nodiscard]] std::string describe_position() const;

  /// This process's part of the state.
  [[nodiscard]] Future<Checkpoint> capture();

  /// `load` and `adopt` put the graphs, which must not have run, where they were, and leave the
  /// variables alone. `load` throws what is wrong with the file, and gives what it holds for this
  /// process.
  [[nodiscard]] Checkpoint load(const std::filesystem::path& path, const std::stop_token& stop);
  void adopt(Checkpoint& state);
  /// Takes the variables that no graph writes to from the job's checkpoint.
  void add_constants(Checkpoint& state, const std::filesystem::path& path,
                     const std::stop_token& stop) const;
  /// Puts back the variables and the values in flight of a state that one of those has had.
  [[nodiscard]] Future<void> restore(const Checkpoint& state);

 private:
  void find_position(const SavedProgram& saved);
  [[nodiscard]] std::vector<SavedBacklog> unreceived_of(const SavedProgram& saved) const;
  void recall_replicas(Checkpoint& state, const std::filesystem::path& path) const;
  void note_unequal_copies(const SavedVariables& variables);
  void fit_best_copies(Checkpoint& state) const;

  const ProgramDefinition& program_;
  std::span<GraphRunner> graphs_;
  Runtime& runtime_;
  std::set<std::string> written_;
  /// By their names in a checkpoint.
  std::map<std::string, Variable> variables_;
  VariableSet set_;
  ReplicationProof proof_;
  /// The variables whose restored copies differ, though this program would have kept them equal.
  std::set<std::string> unequal_;
  Position position_;
  std::size_t entry_ = 0;
};

}  // namespace rondo
