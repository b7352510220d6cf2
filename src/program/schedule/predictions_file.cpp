// Predictions as CSV: a row for each row of the data set, and a column for each of its elements.

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/fail.hpp"
#include "core/quoting.hpp"
#include "files/atomic_file.hpp"
#include "rondo/program.hpp"

namespace rondo {
namespace {

// The columns of one prediction.
class CsvColumns {
 public:
  CsvColumns(const ProgramResult& result, const std::string& name) : name_(name) {
    const auto output = std::ranges::find(result.outputs, name, &NamedOutput::name);
    if (output == result.outputs.end())
      fail(Code::failed_precondition, "\"{}\" has no value, since its graph has not run", name);
    if (output->components.size() == 1) values_ = output->components[0].tensor;
    if (!values_ || values_.shape().rank() == 0 || rows() == 0)
      refuse("\"{}\" is not one tensor with rows, as a prediction is", name);
    if (const auto found = result.class_names.find(name); found != result.class_names.end()) {
      if (is_float(values_.dtype()) && std::ssize(found->second) == width())
        columns_ = found->second;
      // A line with one empty cell would be blank, and readers skip those.
      for (const std::string& each : found->second)
        classes_.push_back(each.empty() ? "\"\"" : csv_quoted(each));
    }
  }

  [[nodiscard]] std::int64_t rows() const { return values_.shape()[0]; }

  // `append_header` and `append_row` end each cell with a comma.
  void append_header(std::string& line) const {
    const std::string node = name_.substr(name_.find('/') + 1);
    for (const std::string& column : columns_)
      line += csv_quoted(fmt::format("{}_{}", node, column)) + ',';
    for (std::int64_t column = 0; columns_.empty() && column < width(); ++column)
      line += csv_quoted(width() == 1 ? node : fmt::format("{}_{}", node, column)) + ',';
  }

  void append_row(std::string& line, std::int64_t row) const {
    visit_dtype(values_.dtype(), [&]<class T>(std::type_identity<T>) {
      const auto count = static_cast<std::size_t>(width());
      for (const T value :
           values_.elements<T>().subspan(static_cast<std::size_t>(row) * count, count)) {
        append_value(line, value, row);
        line += ',';
      }
    });
  }

 private:
  [[nodiscard]] std::int64_t width() const { return values_.count() / rows(); }

  template <class T>
  void append_value(std::string& line, T value, std::int64_t row) const {
    if constexpr (std::is_same_v<T, bool>) {
      if (!classes_.empty()) return append_value(line, std::int32_t{value}, row);
    } else if constexpr (is_integer(dtype_of<T>)) {
      if (!classes_.empty()) {
        if (std::cmp_less(value, 0) || std::cmp_greater_equal(value, classes_.size())) {
          fail(Code::failed_precondition, "\"{}\" is {} in row {}, but its classes are 0 to {}",
               name_, +value, row + 1, classes_.size() - 1);
        }
        line += classes_[static_cast<std::size_t>(value)];
        return;
      }
    }
    using Plain = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
    fmt::format_to(std::back_inserter(line), "{}", static_cast<Plain>(value));
  }

  std::string name_;
  Tensor values_;
  std::vector<std::string> columns_;
  /// As cells.
  std::vector<std::string> classes_;
};

}  // namespace

void save_predictions(const ProgramResult& result, std::span<const std::string> names,
                      const std::filesystem::path& file) {
  constexpr std::size_t block_bytes = std::size_t{1} << 20;
  std::vector<CsvColumns> columns;
  std::string text;
  for (const std::string& name : names) {
    columns.emplace_back(result, name).append_header(text);
    if (columns.back().rows() != columns.front().rows())
      refuse("\"{}\" and \"{}\" have unequally many rows, so they need two files", names[0], name);
  }
  if (text.empty()) refuse("\"{}\" would have no column", file.string());
  text.back() = '\n';
  AtomicFile written(file);
  for (std::int64_t row = 0; row < columns.front().rows(); ++row) {
    if (text.size() >= block_bytes) written.write(std::exchange(text, {}));
    for (const CsvColumns& each : columns) each.append_row(text, row);
    text.back() = '\n';
  }
  written.write(text);
  written.commit();
}

}  // namespace rondo
