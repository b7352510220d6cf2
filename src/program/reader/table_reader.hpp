// Reading the keys of a data set that are about its CSV table.
#pragma once

#include <filesystem>
#include <stop_token>

#include "files/table/saved_tables.hpp"
#include "program/definition.hpp"
#include "program/yaml/value.hpp"

namespace rondo {

/// Whether the field takes columns of a table.
bool is_table_field(const YamlValue& field);

/// Completes the data set's fields that are of its table, from the file's header. `declared` is the
/// data set's text.
void read_table_fields(Dataset& dataset, const YamlValue& declared,
                       const std::filesystem::path& folder, const SavedTables& saved,
                       const std::stop_token& stop);

/// For a data set that has been given the fields of another, with their new file. It opens no file.
void copy_table(Dataset& dataset, CsvFile model, const YamlValue& declared,
                const YamlValue& models_text);

/// For a data set that has no table.
void refuse_table_keys(const YamlValue& declared);

}  // namespace rondo
