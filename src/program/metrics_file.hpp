// A program's metrics as CSV: a row for each epoch, and for each entry without epochs that has any.
#pragma once

#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "program/definition.hpp"

namespace rondo {

/// One thread at a time may use it.
class MetricsFile {
 public:
  /// Throws if the file cannot be written. It keeps what is there until `begin`.
  MetricsFile(const ProgramDefinition& program, const ProgramRunOptions& options);

  void begin() noexcept;
  void note(const Progress& progress);

 private:
  void check_written() const;

  std::filesystem::path path_;
  std::vector<std::string> metrics_;
  bool is_continued_ = false;
  /// What goes before the first row, until that is written.
  std::string header_ = "graph,epoch,step,seconds,samples_per_second";
  std::ofstream out_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace rondo
