// What the text of one cell of a table stands for: a number, a class, or nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rondo {

/// Without the white space around it, no-break spaces included.
std::string_view trim_cell(std::string_view text) noexcept;

/// In quotes, for a message, and cut short if it is long.
std::string quote_cell(std::string_view text);

/// Whether it is empty, or one of the words that programs write for a missing value, such as NA.
bool is_missing_cell(std::string_view text) noexcept;

struct CellNumber {
  double value = 0;
  /// The decimal mark that it was read with, or 0 if it shows none.
  char mark = 0;
  /// Whether that mark could as well group thousands, as in 1,234.
  bool is_doubtful = false;
};

/// Takes digits in groups of three, and either decimal mark unless `decimal` says which it is.
std::optional<CellNumber> parse_cell_number(std::string_view text, std::optional<char> decimal);

/// The whole number that a class label spells, as `7` and `7.0` do. `007` is a name.
std::optional<std::int64_t> parse_class_number(std::string_view text);

/// One name for all the spellings of a whole number. Any other text is its own name, in Unicode's
/// normal form C.
std::string class_name_of(std::string_view text);

}  // namespace rondo
