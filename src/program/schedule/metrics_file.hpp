// A program's metrics as CSV: a row for each epoch, and for each entry without epochs that has any.
// Process 0 writes the file. In a job that may heal, the others keep the rows too, to take over.
#pragma once

#include <chrono>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/definition.hpp"

namespace rondo {

/// One thread at a time may use it.
class MetricsFile {
 public:
  /// Rows give the time since `start`.
  MetricsFile(const ProgramDefinition& program, std::filesystem::path path, bool is_writer,
              std::chrono::steady_clock::time_point start);

  /// Call one of these three. Each throws if the file cannot be written. The first two keep what is
  /// there until `begin`.
  void open_afresh();
  /// For a program that resumes from a checkpoint with that `mark`.
  void open_at(const std::optional<std::string>& saved_mark);
  /// For a program that goes on from memory, where some process had that `text`.
  /// `was_writer` says whether this process has written the file so far.
  void rewrite(const std::string& known, bool was_writer);
  /// Takes the writer's `text`.
  void follow(std::string_view writers_text) { text_ = writers_text; }

  /// Drops the rows that the program will write again.
  void begin() noexcept;
  void note(const Progress& progress);

  /// All that the file has, from `begin` on.
  [[nodiscard]] const std::string& text() const noexcept { return text_; }
  /// Tells the latest row from all others. Empty before the first, and none if that is not known.
  [[nodiscard]] const std::optional<std::string>& mark() const noexcept { return mark_; }

 private:
  [[nodiscard]] std::string read() const;
  void check_written() const;

  std::filesystem::path path_;
  bool is_writer_;
  std::chrono::steady_clock::time_point start_;
  std::vector<std::string> metrics_;
  std::string header_ = "graph,epoch,step,seconds,samples_per_second";
  std::string text_;
  std::optional<std::string> mark_ = std::string();
  std::ofstream out_;
};

}  // namespace rondo
