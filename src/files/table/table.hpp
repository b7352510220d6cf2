// Reading a CSV table into tensors. Errors name the file, and the line and column if they can.
#pragma once

#include <span>
#include <stop_token>
#include <vector>

#include "files/table/csv_layout.hpp"
#include "files/table/table_field.hpp"
#include "rondo/function_ref.hpp"
#include "rondo/status.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

/// Reads only the first lines. `wanted` are names that the header is expected to have.
CsvLayout read_table_layout(const CsvFile& file, std::span<const std::string> wanted,
                            const std::stop_token& stop);

/// The place of a column in the layout of that file.
std::size_t find_table_column(const CsvFile& file, const CsvLayout& layout,
                              const std::string& name);

/// Reads the whole file, if a one-hot column has no classes yet, to give it those that it holds.
void find_one_hot_classes(const CsvFile& file, const CsvLayout& layout, TableField& field,
                          const std::stop_token& stop);

struct TableTensor {
  /// With its classes and statistics.
  TableField field;
  Tensor tensor{};
  /// Why there is no tensor.
  Status problem{};
};

/// Given the number of rows, says which are trained on.
using TrainingRows = FunctionRef<std::vector<std::int64_t>(std::int64_t)>;

/// Finds the labels' classes in all the rows, and the statistics in the training rows.
std::vector<TableTensor> read_table(const CsvFile& file, std::vector<TableField> fields,
                                    TrainingRows training_rows, const std::stop_token& stop);

/// Keeps the classes and statistics that `read_table` gave the fields. What is wrong with one field
/// is only its `problem`, since rows to predict need not have labels.
std::vector<TableTensor> read_table_like(const CsvFile& file, std::vector<TableField> fields,
                                         const std::stop_token& stop);

}  // namespace rondo
