// Collecting a graph's predictions, batch by batch, into one tensor each for the whole data set.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "program/schedule/dataset.hpp"

namespace rondo {

/// Every process collects all the rows. What it is given must outlive it.
class Predictions {
 public:
  explicit Predictions(const ProgramGraph& graph) : graph_(graph) {}

  /// Throws `invalid_argument` if feeds of those types, for a batch of `rows`, are known to give
  /// a prediction another number of rows.
  void check(std::span<const TensorType> feeds, std::int64_t rows) const;

  /// Takes the outputs of that run of the graph. The runs of an epoch come in order.
  void add(const Outputs& outputs, const LoadedDataset& data, std::int64_t run);

  /// By prediction, and none before an epoch's first batch. The rows are in the epoch's order until
  /// the epoch is whole, and then in the data set's. Later calls leave them unchanged.
  [[nodiscard]] Tensors so_far() const;
  /// Goes on from what `so_far` gave. With none, it starts an epoch.
  void restart(Tensors rows = {});

 private:
  const ProgramGraph& graph_;
  /// Each has at least `rows_` rows, and may have room for the rest.
  Tensors tensors_;
  std::int64_t rows_ = 0;
};

}  // namespace rondo
