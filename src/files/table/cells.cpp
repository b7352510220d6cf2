#include "files/table/cells.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/text.hpp"
#include "files/unicode.hpp"

namespace rondo {
namespace {

constexpr std::string_view no_break_space = "\u00a0";
constexpr std::string_view narrow_space = "\u202f";

bool take_start(std::string_view& text, std::string_view start) noexcept {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

std::size_t leading_digits(std::string_view text) noexcept {
  std::size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  return count;
}

// The mark that follows the first digits, if it is followed by just three more.
std::string_view possible_grouping(std::string_view text) noexcept {
  using namespace std::string_view_literals;
  const std::size_t lead = leading_digits(text);
  if (lead == 0 || lead > 3 || text[0] == '0') return {};
  text.remove_prefix(lead);
  for (const std::string_view mark :
       {","sv, "."sv, " "sv, "'"sv, "\u2019"sv, no_break_space, narrow_space}) {
    if (take_start(text, mark)) return leading_digits(text) == 3 ? mark : ""sv;
  }
  return {};
}

std::optional<double> parse_plain_number(std::string_view text) noexcept {
  double value = 0;
  const char* const first = text.data();
  const auto [end, problem] = std::from_chars(first, first + text.size(), value);
  if (problem != std::errc() || end != first + text.size()) return std::nullopt;
  return value;
}

std::optional<CellNumber> parse_magnitude(std::string_view text, std::optional<char> decimal) {
  CellNumber number;
  std::string_view grouping = possible_grouping(text);
  const std::size_t lead = leading_digits(text);
  if (grouping == "," || grouping == ".") {
    const std::string_view after = text.substr(lead + 4);
    number.is_doubtful = !decimal && after.empty();
    const bool groups = decimal ? *decimal != grouping[0] : after.find_first_of(",.") == 0;
    if (groups) number.mark = grouping == "," ? '.' : ',';
    if (!groups) grouping = {};
  }
  std::string plain(text.substr(0, lead));
  text.remove_prefix(lead);
  while (!grouping.empty() && take_start(text, grouping)) {
    if (leading_digits(text) != 3) return std::nullopt;
    plain += text.substr(0, 3);
    text.remove_prefix(3);
  }
  if (text.starts_with(',') || text.starts_with('.')) {
    number.mark = text[0];
    if (decimal && *decimal != number.mark) return std::nullopt;
    plain += '.';
    text.remove_prefix(1);
  }
  // Without this, "inf", "nan" and a second sign would pass.
  if (plain.empty()) return std::nullopt;
  const std::optional<double> value = parse_plain_number(plain.append(text));
  if (!value) return std::nullopt;
  number.value = *value;
  return number;
}

}  // namespace

std::string_view trim_cell(std::string_view text) noexcept {
  const auto is_blank = [](char letter) { return letter == ' ' || (letter > 8 && letter < 14); };
  while (!text.empty() && (is_blank(text.front()) || text.starts_with(no_break_space)))
    text.remove_prefix(is_blank(text.front()) ? 1 : no_break_space.size());
  while (!text.empty() && (is_blank(text.back()) || text.ends_with(no_break_space)))
    text.remove_suffix(is_blank(text.back()) ? 1 : no_break_space.size());
  return text;
}

std::string quote_cell(std::string_view text) {
  std::size_t shown = std::min<std::size_t>(text.size(), 60);
  // The later bytes of a character are 10xxxxxx.
  while (shown < text.size() && (static_cast<unsigned char>(text[shown]) & 0xc0U) == 0x80U) ++shown;
  return fmt::format("\"{}{}\"", text.substr(0, shown), shown < text.size() ? "..." : "");
}

bool is_missing_cell(std::string_view text) noexcept {
  constexpr std::array<std::string_view, 10> words{"",    "NA",   "N/A",  "#N/A", "<NA>",
                                                   "NaN", "-NaN", "NULL", "\\N",  "?"};
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return equal_in_any_case(word, text); });
}

std::optional<CellNumber> parse_cell_number(std::string_view text, std::optional<char> decimal) {
  const bool is_negative = take_start(text, "-") || take_start(text, "\u2212");
  if (!is_negative) take_start(text, "+");
  std::optional<CellNumber> number = parse_magnitude(text, decimal);
  if (number && is_negative) number->value = -number->value;
  return number;
}

std::optional<std::int64_t> parse_class_number(std::string_view text) {
  constexpr double largest_exact = 9e15;
  if (text.starts_with('0') && leading_digits(text) > 1) return std::nullopt;
  const std::optional<CellNumber> number = parse_cell_number(text, std::nullopt);
  if (!number || number->is_doubtful || number->value != std::floor(number->value) ||
      std::abs(number->value) > largest_exact)
    return std::nullopt;
  return static_cast<std::int64_t>(number->value);
}

std::string class_name_of(std::string_view text) {
  const std::optional<std::int64_t> number = parse_class_number(text);
  return number ? std::to_string(*number) : composed_text(text);
}

}  // namespace rondo
