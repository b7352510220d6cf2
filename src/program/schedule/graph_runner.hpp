// What one graph carries from each of its runs to the next: its place in the data, its metrics, its
// predictions and its latest outputs, and what those were in its best epoch.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "core/logger.hpp"
#include "program/checkpoint/saved_state.hpp"
#include "program/schedule/batch_feeder.hpp"
#include "program/schedule/predictions.hpp"
#include "rondo/program.hpp"

namespace rondo {

/// Starts a run of a graph, with its feeds and its step.
using StartRun =
    FunctionRef<Future<Outputs>(const ProgramGraph&, std::vector<Tensor>, std::uint64_t)>;

struct Throughput {
  std::int64_t samples = 0;
  std::chrono::steady_clock::duration time{};

  [[nodiscard]] double samples_per_second() const noexcept;
};

/// The epoch whose variables a graph's latest entry has ended with, if it was told to keep the
/// best.
struct KeptEpoch {
  /// From 1, and otherwise 0.
  std::int64_t epoch = 0;
  /// Whether other epochs came after it.
  bool is_earlier = false;
};

/// One run at a time: `finish` follows each `start` that succeeds. What it is given must outlive
/// it.
class GraphRunner {
 public:
  /// `data` is null for a graph without a data set. `inputs` are by feed. `logger` may be null.
  GraphRunner(const ProgramGraph& graph, const LoadedDataset* data, std::vector<Tensor> inputs,
              Splitter& threads, const Logger* logger)
      : graph_(graph),
        data_(data),
        inputs_(std::move(inputs)),
        logger_(logger),
        sums_(graph.metrics.size()),
        predictions_(graph) {
    if (data != nullptr) feeder_.emplace(graph, *data, threads);
  }

  /// Plans the graph for each size of batch. Throws what its runs would be refused with.
  void prepare(Runtime& runtime) const;
  /// Of its feeds for the batch at that place in an epoch, with every field whole.
  [[nodiscard]] std::vector<TensorType> feed_types(std::int64_t batch) const;
  [[nodiscard]] std::vector<BatchFeeder::Reader*> readers() {
    return feeder_ ? feeder_->readers() : std::vector<BatchFeeder::Reader*>();
  }

  /// `progress` is the value of the graph's Progress nodes.
  Future<Outputs> start(StartRun launch, double progress);
  /// While a run is in flight, starts to copy what is streamed of the next one's batch.
  void prefetch() noexcept {
    if (feeder_) feeder_->prefetch(runs_ + 1);
  }
  /// `time` is how long the run took, with the work before it.
  void finish(const Future<Outputs>& run, std::chrono::steady_clock::duration time);

  [[nodiscard]] const ProgramGraph& graph() const noexcept { return graph_; }
  [[nodiscard]] std::int64_t runs() const noexcept { return runs_; }
  /// Without a data set, an epoch is one run.
  [[nodiscard]] std::int64_t runs_an_epoch() const noexcept {
    return data_ != nullptr ? data_->batches() : 1;
  }
  /// The place of the next run in its epoch.
  [[nodiscard]] std::int64_t batch() const noexcept { return runs_ % runs_an_epoch(); }

  [[nodiscard]] const Throughput& epoch_throughput() const noexcept { return epoch_; }
  [[nodiscard]] const Throughput& total_throughput() const noexcept { return total_; }

  /// Over the latest epoch so far.
  [[nodiscard]] double metric(std::size_t index) const noexcept {
    return sums_[index] / static_cast<double>(epoch_.samples);
  }
  /// Remembers what the epoch that has just ended gave.
  void keep_as_best() { best_ = latest_results(); }
  /// The kept epoch holds until the graph's next run.
  void set_kept_epoch(KeptEpoch kept) noexcept { kept_ = kept; }
  [[nodiscard]] KeptEpoch kept_epoch() const noexcept { return kept_; }

  /// `report_metrics`, `report_outputs` and `report_predictions` report on the kept epoch if there
  /// is one, and else on the latest. They add nothing if the graph has not run.
  void report_metrics(std::vector<Metric>& metrics) const;
  void report_outputs(std::vector<NamedOutput>& outputs) const;
  void report_predictions(ProgramResult& result) const;
  void report_best_metrics(std::vector<Metric>& metrics) const;

  /// Of its data, as far as that is known.
  [[nodiscard]] Contents& contents() noexcept { return contents_; }
  [[nodiscard]] const Contents& contents() const noexcept { return contents_; }

  /// For a graph that has run.
  [[nodiscard]] SavedGraph save() const;
  /// Throws `failed_precondition` if that is another graph, had other data, or took its rows in
  /// another order.
  void check(const SavedGraph& saved) const;
  /// Whether its outputs had another number of members there. It must have passed `check`.
  [[nodiscard]] bool has_other_ranks(const SavedGraph& saved) const;
  /// `restore` and `skip` are for before the first run. `skip` moves on as if there had been that
  /// many, which must end an epoch.
  void restore(const SavedGraph& saved);
  void skip(const SavedGraph& saved, std::int64_t runs);

 private:
  /// What an epoch has given.
  struct Results {
    std::vector<double> sums;
    std::int64_t samples = 0;
    /// The values that the graph lists as outputs, from its last run.
    Outputs outputs;
    Tensors predictions;
  };

  [[nodiscard]] Results latest_results() const;
  [[nodiscard]] Results reported_results() const;
  void append_metrics(const Results& results, std::vector<Metric>& metrics) const;
  void add_to_metric(std::size_t metric, std::span<const Component> parts);
  void weigh_plain_sums(const DataOrder& order);
  void warn_of_empty_share();
  [[nodiscard]] std::optional<DataOrder> data_order() const;
  /// The feeds of the Batch nodes are left empty.
  [[nodiscard]] std::vector<Tensor> feeds(std::int64_t rows, double progress) const;

  const ProgramGraph& graph_;
  const LoadedDataset* data_;
  std::optional<BatchFeeder> feeder_;
  std::vector<Tensor> inputs_;
  const Logger* logger_;
  Contents contents_;
  bool has_warned_of_empty_share_ = false;
  std::int64_t runs_ = 0;
  std::vector<double> sums_;
  Throughput epoch_;
  Throughput total_;
  std::optional<Future<Outputs>> latest_;
  Predictions predictions_;
  std::optional<Results> best_;
  KeptEpoch kept_;
};

}  // namespace rondo
