#include "files/table/column_reader.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "files/table/cells.hpp"

namespace rondo {

double NumberReader::read(std::string_view cell, std::int64_t line) {
  if (const std::optional<CellNumber> number = parse_cell_number(cell, decimal_)) {
    if (std::abs(number->value) > std::numeric_limits<float>::max())
      refuse("{} is too large for f32", quote_cell(cell));
    MarkUse& use = number->mark == ',' ? comma_ : point_;
    if (number->mark != 0 && !number->is_doubtful) use.is_decimal = true;
    if (number->is_doubtful && use.doubtful_line == 0) {
      use.doubtful_cell = cell;
      use.doubtful_line = line;
    }
    return number->value;
  }
  // "None" is a likely name for a class, so only here does it stand for a missing value.
  if (is_missing_cell(cell) || cell == "None") return std::nan("");
  if (equal_in_any_case(cell, "true")) return 1;
  if (equal_in_any_case(cell, "false")) return 0;
  if (decimal_ && parse_cell_number(cell, std::nullopt))
    refuse("{} does not have the data set's decimal mark, \"{}\"", quote_cell(cell), *decimal_);
  refuse(
      "{} is not a number; correct it, leave the column out, or list the column under the field's "
      "\"one_hot\" if it holds categories",
      quote_cell(cell));
}

void NumberReader::check_decimal_marks() const {
  const auto check = [](const MarkUse& use, bool is_decimal, std::string_view mark) {
    if (use.doubtful_line == 0 || is_decimal) return;
    refuse(
        "line {} has {}, whose {} may start the decimals or group the thousands; say which mark "
        "starts the decimals, with decimal: \".\" or decimal: \",\" in the data set",
        use.doubtful_line, quote_cell(use.doubtful_cell), mark);
  };
  check(comma_, comma_.is_decimal && !point_.is_decimal, "comma");
  // Semicolons mostly come from countries where a point groups the thousands.
  check(point_, (point_.is_decimal || separator_ != ';') && !comma_.is_decimal, "point");
}

ClassReader::ClassReader(std::span<const std::string> known) : is_open_(known.empty()) {
  for (const std::string& name : known) numbers_.emplace(name, numbers_.size());
}

double ClassReader::read(std::string_view cell) {
  const std::string name = class_name_of(cell);
  if (const auto found = numbers_.find(name); found != numbers_.end())
    return static_cast<double>(found->second);
  if (is_missing_cell(cell)) return std::nan("");
  return is_open_ ? read_text(name) : -1;
}

std::vector<std::string> ClassReader::sorted_names() const {
  std::vector<std::string> names;
  names.reserve(numbers_.size());
  for (const auto& [name, number] : numbers_) names.push_back(name);
  const auto number_in = [](const std::string& name) { return parse_class_number(name); };
  const auto is_number = [&](const std::string& name) { return number_in(name).has_value(); };
  if (std::ranges::all_of(names, is_number)) {
    std::ranges::sort(names, {}, number_in);
  } else {
    std::ranges::sort(names);
  }
  return names;
}

}  // namespace rondo
