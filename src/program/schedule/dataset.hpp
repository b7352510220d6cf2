// The rows of a data set, and the order in which an epoch visits them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "core/split.hpp"
#include "files/table/saved_tables.hpp"
#include "program/definition.hpp"
#include "program/schedule/loaded_fields.hpp"

namespace rondo {

/// Only `digest` changes it. The declaration must outlive it.
class LoadedDataset {
 public:
  /// With a `split`, it has only its part of the fields' rows. Throws if an epoch would have none.
  LoadedDataset(const Dataset& declared, std::shared_ptr<LoadedFields> fields,
                const std::optional<ValidationSplit>& split);

  [[nodiscard]] const Dataset& declared() const noexcept { return declared_; }
  /// All the rows of the field's file, held out or not. See `LoadedFields::tensor`.
  [[nodiscard]] const Tensor& field(std::size_t index) const { return fields_->tensor(index); }
  /// See `LoadedFields::table`.
  [[nodiscard]] const TableField& table(std::size_t field) const { return fields_->table(field); }
  /// How many one epoch visits.
  [[nodiscard]] std::int64_t rows() const noexcept {
    return declared_.drop_last ? own_rows() - own_rows() % declared_.batch : own_rows();
  }
  [[nodiscard]] std::int64_t batches() const noexcept {
    return block_count(rows(), declared_.batch);
  }

  [[nodiscard]] bool has_elements() const noexcept { return fields_->has_elements(); }
  /// Of the field, and of which rows are this data set's. None without the elements. The first call
  /// for a field reads all of them.
  [[nodiscard]] std::optional<std::uint64_t> digest(std::size_t field);
  /// Throws `failed_precondition` if a mapped file has been written in place.
  void check_unchanged() const { fields_->check_unchanged(); }

  /// Which places of an epoch's order make up a batch. The last may be short.
  [[nodiscard]] Part batch(std::int64_t index) const noexcept;

  /// The numbers, in the fields, of the rows that the epoch visits, as i64. The order depends on
  /// the seed and the epoch alone.
  [[nodiscard]] Tensor order(std::int64_t epoch) const;

 private:
  [[nodiscard]] std::int64_t own_rows() const noexcept {
    return part_.empty() ? fields_->rows() : std::ssize(part_);
  }

  const Dataset& declared_;
  std::shared_ptr<LoadedFields> fields_;
  /// The numbers of its rows, if it has only some of the fields'.
  std::vector<std::int64_t> part_;
};

/// The data sets of one program that have been read so far.
class LoadedDatasets {
 public:
  /// Reads what has not been read yet. It throws as `LoadedFields` and `LoadedDataset` do.
  std::shared_ptr<LoadedDataset> load(const ProgramDefinition& program, std::size_t index,
                                      const std::stop_token& stop, bool with_elements);

  /// The fields of the tables that have been read, or that the program has taken from saved
  /// weights.
  [[nodiscard]] SavedTables tables(const ProgramDefinition& program) const;

 private:
  std::shared_ptr<LoadedFields> load_fields(const ProgramDefinition& program, std::size_t index,
                                            const std::stop_token& stop, bool with_elements);

  std::map<std::size_t, std::shared_ptr<LoadedFields>> fields_;
  std::map<std::size_t, std::shared_ptr<LoadedDataset>> loaded_;
};

}  // namespace rondo
