#include "files/table/table.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <tuple>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "files/table/cells.hpp"
#include "files/table/column_reader.hpp"
#include "files/table/csv_reader.hpp"
#include "files/unicode.hpp"

namespace rondo {
namespace {

Status about_table(const CsvFile& file, const Error& error) {
  const std::string name = fmt::format("\"{}\"", file.path.string());
  // A file that cannot be opened has been named already.
  if (std::string_view(error.what()).starts_with("cannot read " + name)) return error.status();
  return with_context(name, error.status());
}

template <class Step>
auto naming_table(const CsvFile& file, const Step& step) try {
  return step();
} catch (const Error& error) {
  throw Error(about_table(file, error));
}

// Moves to the next row of data, and checks that it has the header's columns.
bool next_row(CsvReader& reader, const CsvLayout& layout) {
  do {
    if (!reader.next()) return false;
  } while (reader.line() <= layout.header_line);
  const std::span<const std::string_view> cells = reader.cells();
  const std::size_t width = layout.names.size();
  if (cells.size() >= width && std::ranges::all_of(cells.subspan(width), &std::string_view::empty))
    return true;
  refuse("line {} has {}, but the {} has {}{}", reader.line(), counted(cells.size(), "value"),
         layout.has_header ? "header" : "first row", width,
         cells.size() > width ? "; a value that holds the separator needs quotes"
                              : "; remove the line if it is not a row of the table");
}

// A slip in typing would become a class of its own. Single letters, as of an alphabet, may differ
// in case alone.
void check_spellings(const TableColumn& column, bool is_label) {
  std::map<std::string, std::string_view> spellings;
  for (const std::string& name : column.classes) {
    const auto is_lead = [](unsigned char byte) { return (byte & 0xc0) != 0x80; };
    if (std::ranges::count_if(name, is_lead) == 1) continue;
    const auto [other, is_new] =
        spellings.emplace(folded_text(name.substr(0, name.find_last_not_of('.') + 1)), name);
    if (is_new || other->first.empty()) continue;
    refuse("column {} has both {} and {}; spell them alike, or if they differ, list them all {}",
           quote_cell(column.name), quote_cell(other->second), quote_cell(name),
           is_label ? "under \"classes\"" : "as one_hot: {COLUMN: [...]}");
  }
}

// Spreadsheets often end in a row of sums.
bool is_called_total(std::string_view cell) noexcept {
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return std::ranges::any_of(std::array{"total", "totals", "grand total", "sum"},
                             [&](const char* word) { return equal_in_any_case(cell, word); });
}

// Amounts or identifiers that were taken for classes would train without an error, and to no end.
void check_are_classes(const TableColumn& column, std::size_t rows, bool is_label) {
  constexpr std::size_t few = 20;
  const std::string remedy =
      is_label ? fmt::format(
                     "for numbers write \"columns: [{0}]\", for an id \"text: {0}\", or else "
                     "list the \"classes\"",
                     column.name)
               : "take it out of \"one_hot\"";
  if (column.classes.empty()) refuse("column {} has no values", quote_cell(column.name));
  if (column.classes.size() > std::max(few, rows / 2)) {
    refuse("column {} has {} different values, too many for classes; {}", quote_cell(column.name),
           column.classes.size(), remedy);
  }
  for (const std::string& name : column.classes) {
    const std::optional<CellNumber> number = parse_cell_number(name, std::nullopt);
    if (!is_label || !number || number->value == std::floor(number->value)) continue;
    refuse("column {} has {}, but a class is text or a whole number; {}", quote_cell(column.name),
           quote_cell(name), remedy);
  }
  check_spellings(column, is_label);
}

// The rows of one field as f64, with NaN for what is missing, until the statistics are known. f32
// would lose the differences between large numbers, such as times, before they are standardised.
class FieldRows {
 public:
  explicit FieldRows(TableField field) : field_(std::move(field)) {}

  void find_columns(const CsvLayout& layout) {
    for (const TableColumn& column : field_.columns) {
      places_.push_back(layout.find(column.name));
      classes_.emplace_back(column.classes);
    }
  }

  /// Gives false if the row is to be dropped.
  bool add_row(const CsvReader& reader, NumberReader& numbers) {
    bool is_kept = true;
    for (std::size_t column = 0; column < places_.size(); ++column) {
      const std::string_view cell = reader.cells()[places_[column]];
      try {
        const double value = field_.columns[column].has_classes ? read_class(column, cell)
                                                                : numbers.read(cell, reader.line());
        if (std::isnan(value)) is_kept = keeps_row_without(cell) && is_kept;
        values_.push_back(value);
      } catch (const Error& error) {
        throw Error(with_context(fmt::format("line {}, column {}", reader.line(),
                                             quote_cell(field_.columns[column].name)),
                                 error.status()));
      }
    }
    return is_kept;
  }
  void keep_rows(std::size_t count) { values_.resize(count * places_.size()); }

  /// What a row takes at the most, when it is both here and in the tensor.
  [[nodiscard]] double bytes_a_row() const {
    return static_cast<double>(places_.size() * sizeof(double)) +
           static_cast<double>(field_.is_label ? 8 : 4 * field_.width());
  }

  void fit(std::span<const std::int64_t> training_rows) {
    if (field_.is_fitted) return;
    if (field_.is_label) return sort_classes();
    for (std::size_t column = 0; column < places_.size(); ++column) {
      if (!field_.columns[column].has_classes) fit_column(column, training_rows);
    }
  }

  [[nodiscard]] TableTensor finish(std::int64_t rows) && {
    if (field_.is_text) sort_classes();
    Tensor tensor = field_.is_label ? make_labels(rows) : make_features(rows);
    values_ = {};
    return {std::move(field_), std::move(tensor)};
  }

  Status problem;

 private:
  [[nodiscard]] double read_class(std::size_t column, std::string_view cell) {
    if (field_.is_text) return classes_[column].read_text(cell);
    const double number = classes_[column].read(cell);
    if (number != -1 || (field_.takes_unknown_values && !field_.is_label)) return number;
    const std::vector<std::string>& known = field_.columns[column].classes;
    NearestName nearest(cell);
    for (const std::string& name : known) nearest.offer(name);
    refuse("{} is not one of the {} classes {}{}{}", quote_cell(cell), known.size(),
           field_.is_fitted ? "of the training rows" : "of the field",
           field_.is_label ? ""
                           : " (to read it as none of them, give the data set \"unknown: zeros\")",
           nearest.suggestion());
  }

  [[nodiscard]] bool keeps_row_without(std::string_view cell) const {
    if (field_.missing == MissingValues::drop) return false;
    if (field_.missing != MissingValues::refuse && !field_.is_label) return true;
    const std::string found = cell.empty() ? "it is empty" : "it is " + quote_cell(cell);
    if (field_.may_be_target) {
      refuse(
          "the value is missing ({}); give this field its own \"missing: drop\" if it is a target, "
          "or else its own \"missing: mean\"",
          found);
    }
    if (!field_.is_label) {
      refuse(
          "the value is missing ({}); give the data set \"missing: drop\" to leave such rows out, "
          "or \"missing: mean\" or \"missing: 0\" to fill them in",
          found);
    }
    refuse("the label is missing ({}); give the field \"missing: drop\" to leave such rows out{}",
           found, cell.empty() ? "" : ", or list its \"classes\" if that is one");
  }

  void sort_classes() {
    TableColumn& column = field_.columns[0];
    if (!column.classes.empty()) return;
    column.classes = classes_[0].sorted_names();
    if (!field_.is_text) check_are_classes(column, values_.size(), true);
    std::vector<double> sorted(column.classes.size());
    for (std::size_t place = 0; place < sorted.size(); ++place)
      sorted[classes_[0].number_of(column.classes[place])] = static_cast<double>(place);
    for (double& value : values_) value = sorted[static_cast<std::size_t>(value)];
  }

  [[nodiscard]] double filled(double value, const TableColumn& column) const {
    if (!std::isnan(value)) return value;
    return field_.missing == MissingValues::mean ? column.mean : field_.fill;
  }

  void fit_column(std::size_t place, std::span<const std::int64_t> rows) {
    TableColumn& column = field_.columns[place];
    std::vector<double> values;
    values.reserve(rows.size());
    for (const std::int64_t row : rows)
      values.push_back(values_[static_cast<std::size_t>(row) * places_.size() + place]);
    column.mean = mean_of_present(values);
    if (std::isnan(column.mean)) {
      if (field_.missing == MissingValues::mean)
        refuse("column {} has no value to take the mean of", quote_cell(column.name));
      column.mean = field_.fill;
    }
    if (!field_.is_standardized) return;
    for (double& value : values) value = filled(value, column);
    column.center = mean_of_present(values);
    for (double& value : values) value = (value - column.center) * (value - column.center);
    const double variance = mean_of_present(values);
    column.spread = variance > 0 ? std::sqrt(variance) : 1;
  }

  // A running mean, which is exact for a constant column. The rounding of a sum would give that a
  // tiny spread, and so a large weight.
  static double mean_of_present(std::span<const double> values) {
    double mean = 0;
    double count = 0;
    for (const double value : values) {
      if (!std::isnan(value)) mean += (value - mean) / ++count;
    }
    return count > 0 ? mean : std::nan("");
  }

  [[nodiscard]] Tensor make_labels(std::int64_t rows) const {
    Tensor tensor(DType::i64, {rows});
    std::ranges::transform(values_, tensor.mutable_elements<std::int64_t>().begin(),
                           [](double value) { return static_cast<std::int64_t>(value); });
    return tensor;
  }

  [[nodiscard]] Tensor make_features(std::int64_t rows) const {
    Tensor tensor(DType::f32, {rows, field_.width()});
    float* out = tensor.mutable_elements<float>().data();
    for (auto value = values_.begin(); value != values_.end();) {
      for (const TableColumn& column : field_.columns) {
        if (!column.has_classes)
          *out++ = static_cast<float>((filled(*value, column) - column.center) / column.spread);
        for (std::size_t each = 0; each < column.classes.size(); ++each)
          *out++ = *value == static_cast<double>(each) ? 1.0F : 0.0F;
        ++value;
      }
    }
    return tensor;
  }

  TableField field_;
  /// By column.
  std::vector<std::size_t> places_;
  std::vector<ClassReader> classes_;
  /// Row after row. A vector would need twice the memory as it grew.
  std::deque<double> values_;
};

class TableReading {
 public:
  TableReading(const CsvFile& file, std::vector<TableField> fields, bool is_fitted,
               const std::stop_token& stop)
      : file_(file), is_fitted_(is_fitted) {
    std::vector<std::string> wanted;
    for (TableField& field : fields) {
      for (const TableColumn& column : field.columns) wanted.push_back(column.name);
      fields_.emplace_back(std::move(field));
    }
    const CsvLayout layout = find_csv_layout(file, wanted, stop);
    for_each_field([&](FieldRows& field) { field.find_columns(layout); });
    read_rows(layout, stop);
  }

  void fit(TrainingRows training_rows) {
    const std::vector<std::int64_t> rows = training_rows(static_cast<std::int64_t>(rows_));
    for (FieldRows& field : fields_) field.fit(rows);
  }

  [[nodiscard]] std::vector<TableTensor> finish() && {
    std::vector<TableTensor> tensors;
    tensors.reserve(fields_.size());
    for (FieldRows& field : fields_) {
      tensors.push_back(field.problem.ok()
                            ? std::move(field).finish(static_cast<std::int64_t>(rows_))
                            : TableTensor{.field = {}, .problem = field.problem});
    }
    return tensors;
  }

 private:
  template <class Step>
  void for_each_field(const Step& step) {
    for (FieldRows& field : fields_) {
      try {
        if (field.problem.ok()) step(field);
      } catch (const Error& error) {
        if (!is_fitted_) throw;
        field.problem = about_table(file_, error);
      }
    }
  }

  void read_rows(const CsvLayout& layout, const std::stop_token& stop) {
    CsvReader reader(file_.path, file_.encoding, layout.separator, stop);
    NumberReader numbers(file_.decimal, layout.separator);
    bool has_dropped = false;
    std::size_t totals = 0;
    std::int64_t line_of_total = 0;
    for (std::size_t next_check = 1024; next_row(reader, layout);) {
      bool is_kept = true;
      for_each_field(
          [&](FieldRows& field) { is_kept = field.add_row(reader, numbers) && is_kept; });
      if (!is_kept) for_each_field([&](FieldRows& field) { field.keep_rows(rows_); });
      const bool is_total = is_kept && is_called_total(reader.cells()[0]);
      totals += is_total ? 1 : 0;
      line_of_total = is_total ? reader.line() : 0;
      has_dropped = has_dropped || !is_kept;
      rows_ += is_kept ? 1 : 0;
      if (rows_ < next_check) continue;
      check_fits(reader.share_read());
      next_check += next_check / 4;
    }
    if (totals == 1 && line_of_total != 0)
      refuse("line {} seems to hold the totals of the rows above it; remove it", line_of_total);
    numbers.check_decimal_marks();
    if (rows_ == 0) refuse("it has no rows{}", has_dropped ? " without a missing value" : "");
    check_fits(1);
  }

  void check_fits(double share_read) {
    double bytes_a_row = 0;
    for_each_field([&](const FieldRows& field) { bytes_a_row += field.bytes_a_row(); });
    check_room(bytes_a_row * static_cast<double>(rows_) / share_read,
               "a table is read whole, so convert it to .npy files, which are mapped");
  }

  const CsvFile& file_;
  bool is_fitted_;
  std::deque<FieldRows> fields_;
  std::size_t rows_ = 0;
};

}  // namespace

CsvLayout read_table_layout(const CsvFile& file, std::span<const std::string> wanted,
                            const std::stop_token& stop) {
  return naming_table(file, [&] { return find_csv_layout(file, wanted, stop); });
}

std::size_t find_table_column(const CsvFile& file, const CsvLayout& layout,
                              const std::string& name) {
  return naming_table(file, [&] { return layout.find(name); });
}

void find_one_hot_classes(const CsvFile& file, const CsvLayout& layout, TableField& field,
                          const std::stop_token& stop) {
  naming_table(file, [&] {
    std::vector<std::tuple<TableColumn*, std::size_t, ClassReader>> columns;
    for (TableColumn& column : field.columns) {
      if (column.has_classes && column.classes.empty())
        columns.emplace_back(&column, layout.find(column.name), ClassReader());
    }
    if (columns.empty()) return;
    CsvReader reader(file.path, file.encoding, layout.separator, stop);
    std::size_t rows = 0;
    for (; next_row(reader, layout); ++rows) {
      for (auto& [column, place, classes] : columns)
        std::ignore = classes.read(reader.cells()[place]);
    }
    for (auto& [column, place, classes] : columns) {
      column->classes = classes.sorted_names();
      check_are_classes(*column, rows, false);
    }
  });
}

std::vector<TableTensor> read_table(const CsvFile& file, std::vector<TableField> fields,
                                    TrainingRows training_rows, const std::stop_token& stop) {
  return naming_table(file, [&] {
    TableReading reading(file, std::move(fields), false, stop);
    reading.fit(training_rows);
    return std::move(reading).finish();
  });
}

std::vector<TableTensor> read_table_like(const CsvFile& file, std::vector<TableField> fields,
                                         const std::stop_token& stop) {
  return naming_table(file,
                      [&] { return TableReading(file, std::move(fields), true, stop).finish(); });
}

}  // namespace rondo
