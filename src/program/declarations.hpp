// What a program declares ahead of its graphs, and the look-up of each by name.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "program/definition.hpp"
#include "program/names.hpp"

namespace rondo {

/// A look-up throws `not_found`, with the nearest name. The Document must outlive it.
class Declarations {
 public:
  /// Relative paths start at `folder`. Assign may change the shapes of the variables named.
  Declarations(const Value& root, const std::filesystem::path& folder,
               const std::unordered_set<std::string_view>& reshapable);

  [[nodiscard]] const Group& devices() const noexcept { return groups_.front(); }
  [[nodiscard]] const std::vector<Dataset>& datasets() const noexcept { return datasets_; }

  [[nodiscard]] Device device(std::string_view name, const Value& place) const;
  [[nodiscard]] const Group& group(const Value& name) const;
  [[nodiscard]] Placement placement(const Value& name) const;
  [[nodiscard]] const Variable& variable(const Value& name) const;
  [[nodiscard]] std::size_t dataset(const Value& name) const;
  [[nodiscard]] std::size_t field(std::size_t dataset, const Value& name) const;

 private:
  void add_group(const Value& name, const Value& members);
  void add_variable(const Value& variable, const std::unordered_set<std::string_view>& reshapable);
  void add_dataset(const Value& name, const Value& declared, std::filesystem::path folder);

  std::vector<Group> groups_;
  std::vector<Variable> variables_;
  std::vector<Dataset> datasets_;
  Names group_names_{"group"};
  Names variable_names_{"variable"};
  Names dataset_names_{"data set"};
  std::vector<Names> field_names_;
};

}  // namespace rondo
