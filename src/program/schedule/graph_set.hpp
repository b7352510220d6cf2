// A program's graphs, made ready to run in one runtime, with the data that they read.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/healing/run_memory.hpp"
#include "program/schedule/graph_runner.hpp"

namespace rondo {

/// The program must outlive it.
class GraphSet {
 public:
  /// Reads the data, makes the plans and places the fields, for the graphs that will run.
  GraphSet(const ProgramDefinition& program, Runtime& runtime, const ProgramRunOptions& options,
           RunMemory* memory);

  /// Reads the data sets into the memory ahead of a run, so that its start holds no process up.
  static void preload(const ProgramDefinition& program, RunMemory& memory,
                      const std::stop_token& stop);

  [[nodiscard]] std::span<GraphRunner> runners() noexcept { return runners_; }

  /// What must be the same in every process.
  [[nodiscard]] std::string summary() const;
  /// Of the data that this process has read. Empty unless there is a checkpoint or another process.
  [[nodiscard]] Contents contents() const;
  /// Takes in what any process has read, so that a checkpoint can keep it all.
  void learn(const Contents& all);
  /// This process's part, without the predictions.
  [[nodiscard]] ProgramResult result() const;
  /// Every process has all of those, so they are added once the processes have pooled the rest.
  [[nodiscard]] ProgramResult with_predictions(ProgramResult result) const;
  [[nodiscard]] const SavedTables& tables() const noexcept { return tables_; }

 private:
  const ProgramDefinition& program_;
  std::vector<std::shared_ptr<LoadedDataset>> datasets_;
  std::vector<GraphRunner> runners_;
  /// For processes to compare.
  std::string inputs_;
  SavedTables tables_;
};

}  // namespace rondo
