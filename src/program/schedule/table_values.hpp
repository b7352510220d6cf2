// Between a model's numbers and the table that they stand for: its classes, and its units.
#pragma once

#include "program/schedule/dataset.hpp"

namespace rondo {

/// Throws `invalid_argument` if the classes of a label are not such as the graph takes them to be.
void check_label_uses(const ProgramGraph& graph, const LoadedDataset& data);

/// The rows of a prediction as that field's columns have them, if those were standardised.
Tensor in_units_of(const TableField& field, const Tensor& rows);

/// The names of a label's classes, or of the columns of any other field that has several.
std::vector<std::string> names_in_table(const TableField& field);

}  // namespace rondo
