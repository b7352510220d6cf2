#include "program/schedule/graph_runner.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "files/safetensors.hpp"
#include "graph/placement.hpp"
#include "program/element_sum.hpp"
#include "program/schedule/table_values.hpp"

namespace rondo {
namespace {

template <class Number>
Tensor scalar_of(DType dtype, Number number) {
  Tensor tensor(dtype, {});
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    using Exact = std::conditional_t<std::is_arithmetic_v<T>, Number, double>;
    tensor.mutable_elements<T>()[0] = static_cast<T>(static_cast<Exact>(number));
  });
  return tensor;
}

SavedThroughput save_throughput(const Throughput& throughput) {
  return {throughput.samples, std::chrono::nanoseconds(throughput.time).count()};
}

Throughput restore_throughput(const SavedThroughput& saved) {
  return {saved.samples, std::chrono::nanoseconds(saved.nanoseconds)};
}

std::string describe_order(const std::optional<DataOrder>& order) {
  if (!order) return "no data set";
  const auto& seed = order->shuffle_seed;
  return fmt::format(
      "{} rows in batches of {}, {}", order->rows, order->batch,
      seed ? fmt::format("shuffled by seed {}", static_cast<std::int64_t>(*seed)) : "not shuffled");
}

// What was provably the same on several members holds for any number. The rest stays where it was
// made.
std::vector<Component> restore_output(const SavedOutput& saved, const Placement& placement) {
  const bool is_shared = saved.copies.size() < saved.devices.size();
  const bool fits = is_shared || saved.devices.size() == placement.size();
  std::vector<Component> parts;
  for (const Device device : fits ? placement.devices() : std::span(saved.devices))
    parts.push_back({device, saved.copies[parts.size() % saved.copies.size()]});
  return parts;
}

Outputs restore_outputs(const ProgramGraph& graph, std::span<const SavedOutput> saved) {
  const GraphData& data = *GraphData::of(graph.graph);
  Outputs outputs;
  for (const SavedOutput& output : saved)
    outputs.push_back(restore_output(output, placement_of(data, data.outputs[outputs.size()])));
  return outputs;
}

std::vector<SavedOutput> saved_outputs(const ProgramGraph& graph, const Outputs& outputs) {
  std::vector<SavedOutput> saved;
  for (const std::vector<Component>& parts : outputs) {
    SavedOutput output{escape_tensor_name(graph.outputs[saved.size()])};
    for (const Component& part : parts) {
      output.devices.push_back(part.device);
      output.copies.push_back(part.tensor);
    }
    saved.push_back(std::move(output));
  }
  return saved;
}

std::vector<SavedPrediction> saved_predictions(const ProgramGraph& graph, const Tensors& rows) {
  std::vector<SavedPrediction> saved;
  for (const Tensor& each : rows)
    saved.push_back({escape_tensor_name(graph.predictions[saved.size()].name), each});
  return saved;
}

Tensors restore_predictions(std::span<const SavedPrediction> saved) {
  Tensors rows(saved.size());
  std::ranges::transform(saved, rows.begin(), &SavedPrediction::rows);
  return rows;
}

// What the results of a SavedGraph, or its SavedBestResults, have that this graph's would not.
// A graph that was skipped to its place has no outputs, and no samples.
template <class Saved>
std::string_view difference_in_results(const ProgramGraph& graph, const Saved& saved,
                                       std::int64_t samples) {
  if (saved.sums.size() != graph.metrics.size()) return "metrics";
  if (!saved.outputs.empty() &&
      !std::ranges::equal(saved.outputs, graph.outputs, {}, &SavedOutput::name, escape_tensor_name))
    return "outputs";
  const auto is_same = [&](const SavedPrediction& theirs, const Prediction& ours) {
    const Shape& shape = theirs.rows.shape();
    return theirs.name == escape_tensor_name(ours.name) && shape.rank() > 0 && shape[0] == samples;
  };
  const bool fits = samples == 0
                        ? saved.predictions.empty()
                        : std::ranges::equal(saved.predictions, graph.predictions, is_same);
  return fits ? "" : "predictions";
}

}  // namespace

double Throughput::samples_per_second() const noexcept {
  const double seconds = std::chrono::duration<double>(time).count();
  return seconds > 0 ? static_cast<double>(samples) / seconds : 0;
}

void GraphRunner::prepare(Runtime& runtime) const {
  if (data_ != nullptr) check_label_uses(graph_, *data_);
  runtime.prepare(graph_.graph, feed_types(0));
  if (runs_an_epoch() > 1) runtime.prepare(graph_.graph, feed_types(runs_an_epoch() - 1));
  if (data_ == nullptr) return;
  for (const std::int64_t batch : {std::int64_t{0}, runs_an_epoch() - 1})
    predictions_.check(feed_types(batch), data_->batch(batch).count);
}

std::vector<TensorType> GraphRunner::feed_types(std::int64_t batch) const {
  const std::int64_t rows = data_ != nullptr ? data_->batch(batch).count : 0;
  std::vector<TensorType> types;
  for (const Tensor& tensor : feeds(rows, 0)) {
    const Feed& feed = graph_.feeds[types.size()];
    TensorType& type = types.emplace_back(tensor.type());
    if (feed.kind == Feed::Kind::field) type = data_->field(feed.field).type();
    if (feed.kind == Feed::Kind::rows) type = {DType::i64, {rows}};
  }
  return types;
}

Future<Outputs> GraphRunner::start(StartRun launch, double progress) {
  // An output that is still held would make the update of a variable copy it.
  latest_.reset();
  kept_ = {};
  const std::int64_t rows = data_ != nullptr ? data_->batch(batch()).count : 0;
  std::vector<Tensor> tensors = feeds(rows, progress);
  if (feeder_) {
    if (batch() == 0) {
      std::ranges::fill(sums_, 0.0);
      epoch_ = {};
      predictions_.restart();
    }
    if (std::cmp_less(rows, graph_.shares)) warn_of_empty_share();
    feeder_->feed(runs_, tensors);
  }
  return launch(graph_, std::move(tensors), static_cast<std::uint64_t>(runs_));
}

void GraphRunner::finish(const Future<Outputs>& run, std::chrono::steady_clock::duration time) {
  const Outputs& outputs = run.get();
  for (std::size_t metric = 0; metric < sums_.size(); ++metric)
    add_to_metric(metric, outputs[graph_.outputs.size() + metric]);
  if (data_ != nullptr) {
    predictions_.add(outputs, *data_, runs_);
    for (Throughput* throughput : {&epoch_, &total_}) {
      throughput->samples += data_->batch(batch()).count;
      throughput->time += time;
    }
  }
  ++runs_;
  latest_ = run;
}

// The sum is over rows, so a mean counts once for each row that it is of.
void GraphRunner::add_to_metric(std::size_t metric, std::span<const Component> parts) {
  const MetricKind kind = graph_.metric_kinds[metric];
  const std::int64_t rows = data_->batch(batch()).count;
  double sum = 0;
  for (std::size_t rank = 0; rank < parts.size(); ++rank) {
    const std::int64_t weight =
        kind == MetricKind::own_mean ? part_of(rows, parts.size(), rank).count : 1;
    if (weight > 0) sum += sum_of(parts[rank].tensor) * static_cast<double>(weight);
  }
  if (kind == MetricKind::batch_sum || kind == MetricKind::batch_mean)
    sum /= static_cast<double>(parts.size());
  if (kind == MetricKind::part_of_mean || kind == MetricKind::batch_mean)
    sum *= static_cast<double>(rows);
  const bool was_nan = std::isnan(sums_[metric]);
  sums_[metric] += sum;
  if (was_nan || !std::isnan(sums_[metric]) || logger_ == nullptr) return;
  logger_->write(LogLevel::warning, "metric \"{}\" turned NaN at step {} of graph \"{}\"{}",
                 graph_.metrics[metric], runs_ + 1, graph_.name,
                 std::cmp_less(rows, std::max(parts.size(), graph_.shares))
                     ? ", whose batch has fewer rows than ranks and leaves some an empty share"
                     : "");
}

void GraphRunner::warn_of_empty_share() {
  if (logger_ == nullptr || std::exchange(has_warned_of_empty_share_, true)) return;
  logger_->write(LogLevel::warning,
                 "{}: step {} of graph \"{}\" has {} for {} ranks, and the mean of an empty share "
                 "is NaN; sum over the rows and the ranks, and divide by BatchSize",
                 graph_.mean_of_share, runs_ + 1, graph_.name,
                 counted(static_cast<std::size_t>(data_->batch(batch()).count), "row"),
                 graph_.shares);
}

GraphRunner::Results GraphRunner::latest_results() const {
  Results results{sums_, epoch_.samples, {}, predictions_.so_far()};
  if (latest_) {
    const Outputs& all = latest_->get();
    results.outputs.assign(all.begin(), all.begin() + std::ssize(graph_.outputs));
  }
  return results;
}

GraphRunner::Results GraphRunner::reported_results() const {
  return kept_.is_earlier && best_ ? *best_ : latest_results();
}

void GraphRunner::append_metrics(const Results& results, std::vector<Metric>& metrics) const {
  if (results.samples == 0) return;
  for (std::size_t index = 0; index < results.sums.size(); ++index) {
    const double mean = results.sums[index] / static_cast<double>(results.samples);
    const MetricFunction function = graph_.metric_forms[index].function;
    metrics.push_back({graph_.metrics[index], function != nullptr ? function(mean) : mean});
  }
}

void GraphRunner::report_metrics(std::vector<Metric>& metrics) const {
  append_metrics(reported_results(), metrics);
}

void GraphRunner::report_best_metrics(std::vector<Metric>& metrics) const {
  if (best_) append_metrics(*best_, metrics);
}

void GraphRunner::report_outputs(std::vector<NamedOutput>& outputs) const {
  const Outputs reported = reported_results().outputs;
  for (std::size_t output = 0; output < reported.size(); ++output)
    outputs.push_back({graph_.outputs[output], reported[output]});
}

void GraphRunner::report_predictions(ProgramResult& result) const {
  const GraphData& graph = *GraphData::of(graph_.graph);
  const Tensors reported = reported_results().predictions;
  for (std::size_t index = 0; index < reported.size(); ++index) {
    const Prediction& prediction = graph_.predictions[index];
    const Device device = placement_of(graph, graph.outputs[prediction.output]).devices()[0];
    Tensor rows = reported[index];
    if (prediction.field && data_ != nullptr) {
      rows = in_units_of(data_->table(*prediction.field), rows);
      result.class_names[prediction.name] = names_in_table(data_->table(*prediction.field));
    }
    result.outputs.push_back({prediction.name, {{device, rows}}});
  }
}

SavedGraph GraphRunner::save() const {
  if (data_ != nullptr) data_->check_unchanged();
  const Results latest = latest_results();
  SavedGraph saved{.fingerprint = graph_.fingerprint,
                   .data = data_order(),
                   .runs = runs_,
                   .sums = sums_,
                   .epoch = save_throughput(epoch_),
                   .total = save_throughput(total_),
                   .outputs = saved_outputs(graph_, latest.outputs),
                   .contents = contents_,
                   .predictions = saved_predictions(graph_, latest.predictions)};
  if (best_) {
    saved.best = {best_->sums, best_->samples, saved_outputs(graph_, best_->outputs),
                  saved_predictions(graph_, best_->predictions)};
  }
  return saved;
}

void GraphRunner::check(const SavedGraph& saved) const {
  const auto differs_in = [&](std::string_view what) {
    if (what.empty()) return;
    fail(Code::failed_precondition, "it is of another model: graph \"{}\" has other {} there",
         graph_.name, what);
  };
  if (saved.fingerprint != graph_.fingerprint) differs_in("nodes");
  differs_in(difference_in_results(graph_, saved, saved.epoch.samples));
  if (saved.best) differs_in(difference_in_results(graph_, *saved.best, saved.best->samples));
  if (!saved.predictions.empty() && saved.data && saved.epoch.samples > saved.data->rows)
    differs_in("predictions");
  const bool is_never_run = graph_.dataset && data_ == nullptr;
  if (!is_never_run && saved.data != data_order()) {
    fail(Code::failed_precondition,
         "graph \"{}\" would lose its place in the data: it has {} there, but {} here", graph_.name,
         describe_order(saved.data), describe_order(data_order()));
  }
  if (const std::string other = first_difference(contents_, saved.contents); !other.empty()) {
    fail(Code::failed_precondition,
         "graph \"{}\" has run on other data: {} has changed since; put the old data back, or "
         "start afresh",
         graph_.name, other);
  }
}

bool GraphRunner::has_other_ranks(const SavedGraph& saved) const {
  const GraphData& graph = *GraphData::of(graph_.graph);
  for (std::size_t output = 0; output < saved.outputs.size(); ++output) {
    if (saved.outputs[output].devices.size() != placement_of(graph, graph.outputs[output]).size())
      return true;
  }
  return false;
}

// The weighting is exact for full batches that are shared evenly.
void GraphRunner::weigh_plain_sums(const DataOrder& order) {
  const GraphData& graph = *GraphData::of(graph_.graph);
  for (std::size_t metric = 0; metric < sums_.size(); ++metric) {
    const MetricKind kind = graph_.metric_kinds[metric];
    const ValueRef& value = graph.outputs[graph_.outputs.size() + metric];
    if (kind != MetricKind::own_sum && kind != MetricKind::part_of_mean)
      sums_[metric] /= static_cast<double>(placement_of(graph, value).size());
    if (kind != MetricKind::own_sum && kind != MetricKind::batch_sum)
      sums_[metric] *= static_cast<double>(std::min(order.batch, order.rows));
  }
}

void GraphRunner::skip(const SavedGraph& saved, std::int64_t runs) {
  runs_ = runs;
  if (const std::optional<SavedBestResults>& best = saved.best) {
    best_ = {best->sums, best->samples, restore_outputs(graph_, best->outputs),
             restore_predictions(best->predictions)};
  }
}

void GraphRunner::restore(const SavedGraph& saved) {
  skip(saved, saved.runs);
  predictions_.restart(restore_predictions(saved.predictions));
  contents_.insert(saved.contents.begin(), saved.contents.end());
  sums_ = saved.sums;
  if (saved.has_plain_sums && saved.data) weigh_plain_sums(*saved.data);
  epoch_ = restore_throughput(saved.epoch);
  total_ = restore_throughput(saved.total);
  if (saved.outputs.empty()) return;
  Promise<Outputs> promise;
  latest_ = promise.future();
  promise.set_value(restore_outputs(graph_, saved.outputs));
}

std::optional<DataOrder> GraphRunner::data_order() const {
  if (data_ == nullptr) return std::nullopt;
  return DataOrder{data_->rows(), std::min(data_->declared().batch, data_->rows()),
                   data_->declared().shuffle_seed};
}

std::vector<Tensor> GraphRunner::feeds(std::int64_t rows, double progress) const {
  const auto value_of = [&](const Feed& feed) -> Tensor {
    // clang-format off
    switch (feed.kind) {
      case Feed::Kind::field:
      case Feed::Kind::rows: return {};
      case Feed::Kind::batch_size: return scalar_of(feed.dtype, rows);
      case Feed::Kind::step: return scalar_of(feed.dtype, runs_);
      case Feed::Kind::progress: return scalar_of(feed.dtype, progress);
      case Feed::Kind::input: break;
    }
    // clang-format on
    if (const Tensor& given = inputs_[static_cast<std::size_t>(&feed - graph_.feeds.data())])
      return given;
    refuse("{}: nothing gives it a value; use --input {}=FILE.npy (in C++, inputs)", feed.subject,
           feed.name);
  };
  std::vector<Tensor> tensors;
  tensors.reserve(graph_.feeds.size());
  for (const Feed& feed : graph_.feeds) tensors.push_back(value_of(feed));
  return tensors;
}

}  // namespace rondo
