// Reading a program's file, and the files that it includes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "program/yaml/document.hpp"
#include "rondo/function_ref.hpp"

namespace rondo {

/// Reading stops once past `max_program_bytes`, since the file may be a pipe without end.
std::string read_program_text(const std::filesystem::path& path, const std::stop_token& stop);

class Includes {
 public:
  /// `file` is the program's own.
  Includes(Document& document, const std::filesystem::path& file, std::stop_token stop)
      : document_(document), open_{file}, stop_(std::move(stop)) {}

  /// Whether an item of a list is `include: FILE`.
  [[nodiscard]] static bool is_written_as(const YamlValue& item);

  /// Calls `use` with the contents of the file that `path` names. Throws if that includes itself.
  void with_file(const YamlValue& path, FunctionRef<void(YamlValue&)> use);

  [[nodiscard]] const std::vector<std::filesystem::path>& files() const noexcept { return files_; }
  /// The hash of the program's own text, with that of each included one mixed in.
  [[nodiscard]] std::uint64_t mixed_into(std::uint64_t hash) const noexcept;

 private:
  Document& document_;
  /// The files that are being read, outermost first.
  std::vector<std::filesystem::path> open_;
  std::stop_token stop_;
  std::vector<std::filesystem::path> files_;
  std::vector<std::uint64_t> hashes_;
  std::size_t bytes_ = 0;
};

}  // namespace rondo
