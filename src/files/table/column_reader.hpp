// Turning the cells of one column into numbers. Errors say what is wrong with the cell and what to
// do, and leave its place to the caller.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "files/table/csv_layout.hpp"
#include "files/table/table_field.hpp"

namespace rondo {

/// Reads the numbers of a whole file, since one cell may show what the comma in another means.
class NumberReader {
 public:
  NumberReader(std::optional<char> decimal, char separator)
      : decimal_(decimal), separator_(separator) {}

  /// NaN for a missing value.
  [[nodiscard]] double read(std::string_view cell, std::int64_t line);
  /// Throws if a number such as 1,234 was read, and the others leave in doubt what it means.
  void check_decimal_marks() const;

 private:
  /// What the file has shown of a point, or of a comma.
  struct MarkUse {
    bool is_decimal = false;
    std::string doubtful_cell;
    std::int64_t doubtful_line = 0;
  };

  std::optional<char> decimal_;
  char separator_;
  MarkUse point_;
  MarkUse comma_;
};

/// Numbers the classes of one column, in the order in which they are known or met.
class ClassReader {
 public:
  /// Without `known` classes, each new name is a class.
  explicit ClassReader(std::span<const std::string> known = {});

  /// NaN for a missing value, and -1 for one that is not among the known classes.
  [[nodiscard]] double read(std::string_view cell);
  /// Takes any cell for a class, as it is written.
  [[nodiscard]] double read_text(std::string_view cell) {
    return static_cast<double>(numbers_.emplace(cell, numbers_.size()).first->second);
  }
  /// By size if all are whole numbers, and otherwise by their bytes.
  [[nodiscard]] std::vector<std::string> sorted_names() const;
  /// For a name that has been read.
  [[nodiscard]] std::size_t number_of(const std::string& name) const { return numbers_.at(name); }

 private:
  std::unordered_map<std::string, std::size_t> numbers_;
  bool is_open_;
};

}  // namespace rondo
