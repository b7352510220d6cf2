#include "files/table/csv_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "files/file_kind.hpp"
#include "files/table/cells.hpp"
#include "files/table/csv_reader.hpp"
#include "files/unicode.hpp"

namespace rondo {
namespace {

constexpr std::size_t sampled_records = 100;
// A long row says as much as many short ones.
constexpr std::size_t sampled_cells = 100'000;

struct SampledRecord {
  std::int64_t line = 0;
  std::vector<std::string> cells;

  [[nodiscard]] std::size_t filled() const {
    return cells.size() - static_cast<std::size_t>(std::ranges::count(cells, ""));
  }
  /// Without the empty cells at its end.
  [[nodiscard]] std::size_t width() const {
    std::size_t count = cells.size();
    while (count > 0 && cells[count - 1].empty()) --count;
    return count;
  }
  [[nodiscard]] bool is_comment() const { return cells[0].starts_with('#'); }
};

// The start of the file, as it reads with one separator.
struct Interpretation {
  char separator = ',';
  /// From the header on, or from the first row if there is none.
  std::vector<SampledRecord> records{};
  /// How many of the wanted names the first record has.
  std::size_t matches = 0;

  [[nodiscard]] std::size_t width() const { return records.empty() ? 0 : records[0].width(); }
  [[nodiscard]] bool is_regular() const {
    const std::size_t least = width();
    return std::ranges::all_of(records, [&](const SampledRecord& record) {
      return record.cells.size() >= least && record.width() <= records[0].cells.size();
    });
  }
  [[nodiscard]] auto merit() const {
    return std::tuple(!records.empty(), matches, width() > 1, is_regular());
  }
  [[nodiscard]] bool has_commas_only_in_numbers() const {
    return std::ranges::all_of(records, [](const SampledRecord& record) {
      return std::ranges::all_of(record.cells, [](const std::string& cell) {
        return cell.find(',') == std::string::npos || parse_cell_number(cell, std::nullopt);
      });
    });
  }
};

// Excel takes a first line such as `sep=;` for the separator.
std::optional<char> announced_separator(const CsvFile& file, const std::stop_token& stop) {
  TextFile text(file.path, file.encoding, stop);
  std::string_view line = text.next_line();
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() < 5 || !equal_in_any_case(line.substr(0, 4), "sep=") ||
      line.find_first_not_of("\"\r\n,;\t", 5) != std::string_view::npos)
    return std::nullopt;
  return line[4];
}

// NumPy writes its header as a comment.
std::string uncommented(const std::string& name) {
  return name.starts_with("# ") ? name.substr(2) : name;
}

std::size_t count_matches(const SampledRecord& record, std::span<const std::string> wanted) {
  std::unordered_set<std::string> names{folded_text(uncommented(record.cells[0]))};
  for (const std::string& cell : record.cells) names.insert(folded_text(cell));
  return static_cast<std::size_t>(std::ranges::count_if(
      wanted, [&](const std::string& name) { return names.contains(folded_text(name)); }));
}

// Titles and comments may stand above the header. A row of data is never taken for one of those,
// since a title must have fewer cells than the header.
void skip_titles(Interpretation& sample, std::span<const std::string> wanted) {
  std::size_t header = 0;
  std::size_t fullest_title = 0;
  for (std::size_t place = 0; place < sample.records.size(); ++place) {
    const SampledRecord& record = sample.records[place];
    if (record.filled() > fullest_title) {
      const std::size_t matches = count_matches(record, wanted);
      if (matches > sample.matches) header = place;
      sample.matches = std::max(sample.matches, matches);
    }
    if (!record.is_comment()) fullest_title = std::max(fullest_title, record.filled());
  }
  sample.records.erase(sample.records.begin(),
                       sample.records.begin() + static_cast<std::ptrdiff_t>(header));
}

// What is wrong with a later line is reported when the rows are read, as it may only come of trying
// the wrong separator. `problem` keeps the first error.
Interpretation interpret(const CsvFile& file, char separator, std::int64_t skipped_lines,
                         const std::stop_token& stop, Status& problem) {
  Interpretation sample{separator};
  CsvReader reader(file.path, file.encoding, separator, stop);
  try {
    for (std::size_t cells = 0;
         sample.records.size() < sampled_records && cells < sampled_cells && reader.next();) {
      if (reader.line() <= skipped_lines) continue;
      sample.records.push_back({reader.line(), {reader.cells().begin(), reader.cells().end()}});
      std::vector<std::string>& added = sample.records.back().cells;
      // The space that starts a comment is no separator.
      if (separator == ' ' && added.size() > 1 && added[0] == "#") {
        added.erase(added.begin());
        added[0].insert(0, "# ");
      }
      cells += sample.records.size() > 2 ? reader.cells().size() : 0;
    }
  } catch (const Error& error) {
    if (error.code() == Code::cancelled) throw;
    if (problem.ok()) problem = error.status();
  }
  return sample;
}

std::string_view separator_name(char separator) {
  return separator == ','   ? "commas"
         : separator == ';' ? "semicolons"
         : separator == '|' ? "bars"
                            : "tabs";
}

// Of two that are equally good, and in the order in which they were tried.
Interpretation break_tie(Interpretation first, Interpretation second) {
  if (first.separator == ',' && second.has_commas_only_in_numbers()) return second;
  if (first.width() <= 1 || !first.is_regular()) return first;
  refuse("both {} and {} could separate its columns; give the data set its \"separator\"",
         separator_name(first.separator), separator_name(second.separator));
}

Interpretation best_interpretation(const CsvFile& file, std::span<const std::string> wanted,
                                   std::int64_t skipped_lines, std::string_view separators,
                                   const std::stop_token& stop) {
  Status problem;
  std::vector<Interpretation> all;
  for (const char separator : separators) {
    all.push_back(interpret(file, separator, skipped_lines, stop, problem));
    if (file.has_header != false) skip_titles(all.back(), wanted);
  }
  std::ranges::stable_sort(all, std::greater(), &Interpretation::merit);
  if (all[0].records.empty() && !problem.ok()) throw Error(problem);
  if (all[0].records.empty()) refuse("it is empty");
  // A table of one column has no separator, and any comma in it belongs to a cell.
  const bool is_tie = all.size() > 1 && all[0].merit() == all[1].merit() && all[0].width() > 1;
  return is_tie ? break_tie(std::move(all[0]), std::move(all[1])) : std::move(all[0]);
}

void check_is_header(const Interpretation& sample, std::span<const std::string> wanted) {
  const auto is_number = [](const std::string& text) {
    return parse_cell_number(text, std::nullopt).has_value();
  };
  if (!std::ranges::all_of(wanted, is_number) && sample.matches > 0) return;
  const SampledRecord& first = sample.records[0];
  const auto number = std::ranges::find_if(first.cells, is_number);
  if (number == first.cells.end()) return;
  refuse(
      "line {} has the number {}, so it may not be a header; give the data set \"header: false\" "
      "and name the columns by their numbers from 1, or else \"header: true\"",
      first.line, quote_cell(*number));
}

std::vector<std::string> column_names(const Interpretation& sample, bool has_header) {
  std::vector<std::string> names = sample.records[0].cells;
  if (has_header) names[0] = uncommented(names[0]);
  for (std::size_t column = 0; column < names.size(); ++column) {
    const bool is_blank = std::ranges::all_of(sample.records, [&](const SampledRecord& record) {
      return column >= record.cells.size() || record.cells[column].empty();
    });
    std::string& name = names[column];
    if (!has_header) {
      name = is_blank && column + 1 == names.size() ? "" : std::to_string(column + 1);
    } else if (column == 0 && (name.empty() || name == "Unnamed: 0")) {
      name.clear();
    } else if (name.empty() && !is_blank) {
      name = fmt::format("Unnamed: {}", column);
    }
  }
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

}  // namespace

std::size_t CsvLayout::find(const std::string& name) const {
  const auto is_alike = [wanted = folded_text(name)](const std::string& each) {
    return folded_text(each) == wanted;
  };
  const std::size_t exact = name.empty() ? 0 : places.count(name);
  if (exact > 1) refuse("it has {} columns called {}; rename them", exact, quote_cell(name));
  if (exact == 1) return places.find(name)->second;
  if (!name.empty() && std::ranges::count_if(names, is_alike) == 1)
    return static_cast<std::size_t>(std::ranges::find_if(names, is_alike) - names.begin());
  if (!has_header) {
    fail(Code::not_found, "it has no column {}; without a header, its columns are 1 to {}",
         quote_cell(name), names.size());
  }
  NearestName nearest(name);
  for (const std::string& each : names) nearest.offer(each);
  fail(Code::not_found, "the header in line {} has no column {}{}", header_line, quote_cell(name),
       parse_class_number(name) ? "; columns go by number only with \"header: false\""
                                : nearest.suggestion());
}

CsvLayout find_csv_layout(const CsvFile& file, std::span<const std::string> wanted,
                          const std::stop_token& stop) {
  refuse_wrong_kind(file.path, FileRole::table, "it");
  const std::optional<char> announced = announced_separator(file, stop);
  const std::optional<char> known = file.separator ? file.separator : announced;
  const Interpretation sample = best_interpretation(file, wanted, announced ? 1 : 0,
                                                    known ? std::string(1, *known) : ",;\t|", stop);
  if (!file.has_header) check_is_header(sample, wanted);
  const bool has_header = file.has_header.value_or(true);
  CsvLayout layout{sample.separator, has_header, sample.records[0].line - (has_header ? 0 : 1),
                   column_names(sample, has_header)};
  for (const std::string& name : layout.names) layout.places.emplace(name, layout.places.size());
  return layout;
}

}  // namespace rondo
