// The classes and statistics of tables' fields, as a file of weights keeps them in its metadata.
// Weights are right only for rows that are numbered and scaled as those that they were trained on.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "files/table/table_field.hpp"

namespace rondo {

inline constexpr const char* saved_tables_key = "rondo.tables";

/// By the names of the data set and of the field.
using SavedTables = std::map<std::pair<std::string, std::string>, TableField>;

std::string saved_tables_text(const SavedTables& tables);

/// Empty unless the file is a safetensors file with that key. Its fields are marked as fitted.
SavedTables read_saved_tables(const std::filesystem::path& weights);

}  // namespace rondo
