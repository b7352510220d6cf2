// Reading the tables of a page of the manual, and working out the formulas in them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::test {

/// Its cells, by their columns' headings.
using ManualRow = std::map<std::string, std::string>;

/// The rows of the first table in `docs/<page>` whose headings start with those, as in
/// `| Symbol | Value |`. An empty cell is given as the one above it. Throws if there is none.
std::vector<ManualRow> manual_table(const std::string& page, std::string_view headings);

/// By letter.
using Symbols = std::map<char, double>;

/// A formula has numbers, capital letters, + − / ^, brackets, ⌈⌉, ⌊⌋, log₂, min and max. Factors
/// stand side by side, and bind more tightly than a division. Throws for anything else.
double evaluate_formula(std::string_view formula, const Symbols& symbols);

/// A number and its unit, as bytes, microseconds or bytes a microsecond.
double read_quantity(const std::string& text);

}  // namespace rondo::test
