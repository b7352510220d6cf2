// How the columns of a table make one field of a data set.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rondo {

struct TableColumn {
  std::string name;
  /// Whether its cells name classes. Outside a label, it then gives a 0 or 1 for each class.
  bool has_classes = false;
  /// Empty until they are found, unless the user lists them.
  std::vector<std::string> classes{};
  /// Of its numbers in the training rows, once those have been read.
  double mean = 0;
  double center = 0;
  double spread = 1;
};

/// What becomes of a row that lacks a value.
enum class MissingValues : std::uint8_t { refuse, drop, mean, fill };

struct TableField {
  /// The number of f32 in a row, unless it is a label.
  [[nodiscard]] std::int64_t width() const noexcept {
    std::size_t sum = 0;
    for (const TableColumn& column : columns) sum += column.has_classes ? column.classes.size() : 1;
    return static_cast<std::int64_t>(sum);
  }

  std::vector<TableColumn> columns{};
  /// A label has one column, and is the number of its class as i64.
  bool is_label = false;
  /// A label whose every cell is a class, as it is written, such as an id. Its classes are those of
  /// its own file.
  bool is_text = false;
  /// Whether its columns have their classes and statistics before the table is read.
  bool is_fitted = false;
  bool is_standardized = false;
  /// Whether the data set's way to fill in missing values passes it by.
  bool may_be_target = false;
  /// Whether a one-hot value that is not among the classes gives all zeros.
  bool takes_unknown_values = false;
  MissingValues missing = MissingValues::refuse;
  double fill = 0;
};

}  // namespace rondo
