// All the rows of a data set's files, read or mapped. A validation set shares those of the data set
// that it is held out of.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "program/definition.hpp"

namespace rondo {

/// Only `digest` changes it. The declaration must outlive it.
class LoadedFields {
 public:
  /// Throws an Error that names the field and the file if one is not as declared. Without elements,
  /// only the headers of tensor files are read, and the fields must not be. `model` has the classes
  /// and statistics for a table that is like another, unless all its fields are fitted.
  LoadedFields(const Dataset& declared, const LoadedFields* model, const std::stop_token& stop,
               bool with_elements);

  [[nodiscard]] std::int64_t rows() const noexcept { return rows_; }
  [[nodiscard]] bool has_elements() const noexcept { return has_elements_; }

  /// A data set that is like another may lack a field, and this then throws why. The elements of a
  /// mapped field may be misaligned.
  [[nodiscard]] const Tensor& tensor(std::size_t field) const;
  /// With its classes and statistics. It has no columns unless the field is a table's.
  [[nodiscard]] const TableField& table(std::size_t field) const { return fields_[field].table; }
  /// None without the elements. The first call for a field reads all of them.
  [[nodiscard]] std::optional<std::uint64_t> digest(std::size_t field);

  /// Throws `failed_precondition` if a mapped file has been written in place.
  void check_unchanged() const { mapped_.check_unchanged(); }

 private:
  struct Loaded {
    Tensor tensor;
    Status problem;
    /// With its classes and statistics.
    TableField table;
    std::optional<std::uint64_t> digest;
  };

  void load_table(const LoadedFields* model, const std::stop_token& stop);
  void check_rows();

  const Dataset& declared_;
  bool has_elements_;
  MappedFiles mapped_{MappedFiles::Misaligned::map};
  std::vector<Loaded> fields_;
  std::int64_t rows_ = 0;
};

/// The status, with the place and the name of the data set before its message.
Status about_dataset(const Dataset& dataset, const Status& status);

}  // namespace rondo
