// What the Batch nodes of one graph are fed: for each member a tensor of rows, and for the node the
// numbers of the batch's rows, from which each member gathers its share.
//
// A member's tensor is the whole field, unless the field is *streamed* to its GPU. Then the host
// gathers the member's share, a run ahead, and the numbers are places in that share. A mapped
// field whose elements are misaligned is gathered here too, since no kernel may read it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "actor/scheduler.hpp"
#include "gpu/double_buffer.hpp"
#include "program/schedule/dataset.hpp"

namespace rondo {

/// One thread at a time may use it. What it is given must outlive it.
class BatchFeeder {
 public:
  /// One member of a Batch node.
  struct Reader {
    Device device;
    /// The field, in the host's memory or on the reader's GPU.
    Tensor field;
    /// The type of the reader's largest share of a batch.
    TensorType share;
    /// Set if the field is streamed.
    std::optional<DoubleBuffer> stream{};
    /// The latest share of a misaligned field.
    Tensor aligned{};
  };

  BatchFeeder(const ProgramGraph& graph, const LoadedDataset& data, Splitter& threads);

  /// For changing where their rows come from, before the first run.
  [[nodiscard]] std::vector<Reader*> readers();

  /// Sets the feeds of the Batch nodes for that run of the graph. All earlier runs have ended.
  void feed(std::int64_t run, std::span<Tensor> feeds);
  /// Starts to copy the streamed shares of that run, while only the one before it is in flight. A
  /// failure is left for `feed` to meet again.
  void prefetch(std::int64_t run) noexcept;

 private:
  /// A Batch node's feeds are one for each reader, and then the numbers.
  struct BatchNode {
    std::size_t first_feed = 0;
    std::size_t field = 0;
    std::vector<Reader> readers{};
  };

  /// The rows of a batch that a member may read. A partitioner may give any row to any member.
  [[nodiscard]] Part share_of(std::int64_t rows, std::size_t ranks, std::size_t rank) const;
  /// The numbers of that run's rows in the data set.
  [[nodiscard]] Tensor rows_of(std::int64_t run);
  void fill_streams(std::int64_t run);

  const LoadedDataset& data_;
  Splitter& threads_;
  bool is_sharded_;
  std::vector<BatchNode> nodes_;
  /// The order of the epoch that was last asked for.
  Tensor order_;
  std::optional<std::int64_t> epoch_;
  /// The run whose shares the streams were last filled with.
  std::optional<std::int64_t> filled_run_;
};

}  // namespace rondo
