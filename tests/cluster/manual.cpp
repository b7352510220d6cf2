#include "manual.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace rondo::test {
namespace {

std::vector<std::string> cells_of(const std::string& line) {
  std::vector<std::string> cells;
  std::istringstream parts(line.substr(1));
  for (std::string cell; std::getline(parts, cell, '|');) {
    cell.erase(cell.find_last_not_of(' ') + 1);
    cells.push_back(cell.erase(0, cell.find_first_not_of(' ')));
  }
  return cells;
}

class Formula {
 public:
  Formula(std::string_view text, const Symbols& symbols) : rest_(text), symbols_(symbols) {}

  double whole() {
    const double value = sum();
    if (!rest_.empty()) refuse_rest();
    return value;
  }

 private:
  [[noreturn]] void refuse_rest() const {
    throw std::runtime_error("a formula cannot be read at \"" + std::string(rest_) + '"');
  }

  bool comes(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return rest_.starts_with(token);
  }
  bool take(std::string_view token) {
    if (!comes(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  double sum_before(std::string_view end) {
    const double value = sum();
    if (!take(end)) refuse_rest();
    return value;
  }

  double sum() {
    for (double value = quotient();;) {
      if (take("+")) {
        value += quotient();
      } else if (take("−")) {
        value -= quotient();
      } else {
        return value;
      }
    }
  }
  double quotient() {
    double value = product();
    while (take("/")) value /= product();
    return value;
  }
  double product() {
    const auto ends = {"+", "−", "/", ")", "⌉", "⌋", ","};
    double value = power();
    while (std::ranges::none_of(ends, [&](const char* end) { return comes(end); }) &&
           !rest_.empty())
      value *= power();
    return value;
  }
  double power() {
    const double base = factor();
    return take("^") ? std::pow(base, factor()) : base;
  }
  double factor() {
    if (take("(")) return sum_before(")");
    if (take("⌈")) return std::ceil(sum_before("⌉"));
    if (take("⌊")) return std::floor(sum_before("⌋"));
    if (take("log₂")) return std::log2(factor());
    if (const bool is_least = take("min("); is_least || take("max(")) {
      const double first = sum_before(",");
      const double second = sum_before(")");
      return is_least ? std::min(first, second) : std::max(first, second);
    }
    const std::string digits(rest_.substr(0, rest_.find_first_not_of("0123456789")));
    if (!digits.empty() && take(digits)) return std::stod(digits);
    if (rest_.empty() || !symbols_.contains(rest_[0])) refuse_rest();
    const double value = symbols_.at(rest_[0]);
    rest_.remove_prefix(1);
    return value;
  }

  std::string_view rest_;
  const Symbols& symbols_;
};

}  // namespace

std::vector<ManualRow> manual_table(const std::string& page, std::string_view headings) {
  std::ifstream file(RONDO_SOURCE_DIR "/docs/" + page);
  std::string line;
  while (std::getline(file, line) && !line.starts_with(headings)) continue;
  if (!file) throw std::runtime_error(page + " has no table " + std::string(headings));
  const std::vector<std::string> columns = cells_of(line);
  std::getline(file, line);
  std::vector<ManualRow> rows;
  for (ManualRow row; std::getline(file, line) && line.starts_with('|'); rows.push_back(row)) {
    const std::vector<std::string> cells = cells_of(line);
    for (std::size_t index = 0; index < columns.size(); ++index) {
      if (!cells.at(index).empty()) row[columns[index]] = cells[index];
    }
  }
  return rows;
}

double evaluate_formula(std::string_view formula, const Symbols& symbols) {
  return Formula(formula, symbols).whole();
}

double read_quantity(const std::string& text) {
  const std::map<std::string, double> units{{"B", 1},  {"KiB", 0x1p10}, {"MiB", 0x1p20},
                                            {"µs", 1}, {"ms", 1e3},     {"Gbit/s", 125}};
  return std::stod(text) * units.at(text.substr(text.find(' ') + 1));
}

}  // namespace rondo::test
