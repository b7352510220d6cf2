// The records of a CSV file, split by libcsv. A record is a line, or several if quotes span them.
#pragma once

#include <csv.h>

#include <span>
#include <string>
#include <vector>

#include "files/table/text_file.hpp"

namespace rondo {

/// A CSV reader's errors do not name the file.
class CsvReader {
 public:
  CsvReader(const std::filesystem::path& path, const std::string& encoding, char separator,
            const std::stop_token& stop);
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;
  ~CsvReader() { csv_free(&parser_); }

  /// Moves to the next record that has a cell which is not empty. False at the end of the file.
  [[nodiscard]] bool next();
  /// Without their quotes and the spaces around them. They last until the next record.
  [[nodiscard]] std::span<const std::string_view> cells() const noexcept { return cells_; }
  /// Where the record starts, from 1.
  [[nodiscard]] std::int64_t line() const noexcept { return line_; }
  [[nodiscard]] double share_read() const { return file_.share_read(); }

 private:
  bool read_record();
  static void end_cell(void* text, std::size_t length, void* reader);
  static void end_record(int terminator, void* reader);

  TextFile file_;
  csv_parser parser_{};
  /// The record's cells, one after the other, and where each ends.
  std::string text_;
  std::vector<std::size_t> ends_;
  std::vector<std::string_view> cells_;
  std::int64_t line_ = 0;
  bool has_record_ = false;
};

}  // namespace rondo
