// A data set in memory, and the order in which an epoch visits its rows.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "core/split.hpp"
#include "program/definition.hpp"

namespace rondo {

/// Only `digest` changes it. The declaration must outlive it.
class LoadedDataset {
 public:
  /// Throws an Error that names the field and the file if one is not as declared. Without elements,
  /// only the headers are read, and the fields must not be.
  LoadedDataset(const Dataset& declared, const std::stop_token& stop, bool with_elements = true);

  [[nodiscard]] const Dataset& declared() const noexcept { return declared_; }
  [[nodiscard]] const Tensor& field(std::size_t index) const noexcept { return fields_[index]; }
  [[nodiscard]] std::int64_t rows() const noexcept { return fields_.front().shape()[0]; }
  [[nodiscard]] std::int64_t batches() const noexcept {
    return block_count(rows(), declared_.batch);
  }

  [[nodiscard]] bool has_elements() const noexcept { return !digests_.empty(); }
  /// None without the elements. The first call for a field reads all of them.
  [[nodiscard]] std::optional<std::uint64_t> digest(std::size_t field);

  /// Which places of an epoch's order make up a batch. The last may be short.
  [[nodiscard]] Part batch(std::int64_t index) const noexcept;

  /// Every row number once, as i64. It depends on the seed and the epoch alone.
  [[nodiscard]] Tensor order(std::int64_t epoch) const;

 private:
  const Dataset& declared_;
  std::vector<Tensor> fields_;
  /// By field, if it has the elements.
  std::vector<std::optional<std::uint64_t>> digests_;
};

/// Those of one program that have been read so far.
class LoadedDatasets {
 public:
  /// Reads what has not been read yet. It throws as `LoadedDataset` does.
  std::shared_ptr<LoadedDataset> load(const ProgramDefinition& program, std::size_t index,
                                      const std::stop_token& stop, bool with_elements);

 private:
  std::map<std::size_t, std::shared_ptr<LoadedDataset>> loaded_;
};

}  // namespace rondo
