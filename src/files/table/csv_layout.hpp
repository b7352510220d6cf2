// Working out, from its first lines, how a CSV file is laid out: its separator, its header, and
// where its rows start.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

namespace rondo {

/// A table's file, and what the user has said of it.
struct CsvFile {
  std::filesystem::path path;
  std::optional<char> separator{};
  std::optional<char> decimal{};
  std::optional<bool> has_header{};
  std::string encoding = "UTF-8";
};

struct CsvLayout {
  /// The place of the column with that name, in any letter case if that leaves no doubt. Throws if
  /// there is none, or several.
  [[nodiscard]] std::size_t find(const std::string& name) const;

  char separator = ',';
  bool has_header = true;
  /// The lines up to this one hold no rows.
  std::int64_t header_line = 0;
  /// Without a header they are numbers, from 1. A column that holds no data has an empty name: a
  /// row index that pandas or R wrote, or one that is blank.
  std::vector<std::string> names{};
  /// By name. A table may have many thousands of columns.
  std::unordered_multimap<std::string, std::size_t> places{};
};

/// `wanted` are names that the header is expected to have. Throws rather than guess, with an Error
/// that does not name the file.
CsvLayout find_csv_layout(const CsvFile& file, std::span<const std::string> wanted,
                          const std::stop_token& stop);

}  // namespace rondo
