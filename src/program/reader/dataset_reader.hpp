// Reading a program's `datasets`.
#pragma once

#include <filesystem>
#include <stop_token>
#include <vector>

#include "files/table/saved_tables.hpp"
#include "program/definition.hpp"
#include "program/yaml/names.hpp"

namespace rondo {

/// The reader opens a data file only to learn a field's type: that of a table's field, or of one
/// that declares none. A look-up throws `not_found`, with the nearest name. The Document must
/// outlive it.
class DatasetReader {
 public:
  DatasetReader() = default;
  /// Relative paths start at `folder`. A table's field that is among `saved` keeps those columns.
  DatasetReader(const YamlValue& root, const std::filesystem::path& folder, SavedTables saved);

  /// A validation set follows the data set that it is held out of.
  [[nodiscard]] const std::vector<Dataset>& all() const noexcept { return datasets_; }
  [[nodiscard]] std::size_t find(const YamlValue& name) const { return names_.find(name); }
  [[nodiscard]] std::size_t field(std::size_t dataset, const YamlValue& name) const {
    return texts_[dataset].field_names.find(name);
  }

 private:
  /// What a data set that is `like` another needs of that one's text.
  struct Text {
    const YamlValue* declared = nullptr;
    std::filesystem::path folder;
    Names field_names{"field"};
  };

  void add(const YamlValue& name, const YamlValue& declared);
  void read_fields(Dataset& dataset, Text& text) const;
  void copy_fields(Dataset& dataset, Text& text) const;
  void add_validation(const YamlValue& declared);

  std::filesystem::path folder_;
  SavedTables saved_;
  std::stop_token stop_;
  std::vector<Dataset> datasets_;
  std::vector<Text> texts_;
  Names names_{"data set"};
};

}  // namespace rondo
