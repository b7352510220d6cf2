#include "program/graph_runner.hpp"

#include <algorithm>

#include "core/fail.hpp"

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

double sum_of(const Tensor& tensor) {
  return visit_dtype(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    using Plain = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
    double sum = 0;
    for (const T element : tensor.elements<T>()) {
      sum += static_cast<double>(static_cast<Plain>(element));
    }
    return sum;
  });
}

}  // namespace

double Throughput::samples_per_second() const noexcept {
  const double seconds = std::chrono::duration<double>(time).count();
  return seconds > 0 ? static_cast<double>(samples) / seconds : 0;
}

void GraphRunner::prepare(Runtime& runtime) const {
  const auto prepare_for = [&](const Tensor& rows) {
    std::vector<TensorType> types;
    for (const Tensor& feed : feeds(rows, 0)) types.push_back(feed.type());
    runtime.prepare(graph_.graph, types);
  };
  if (data_ == nullptr) return prepare_for({});
  for (const std::int64_t index : {std::int64_t{0}, data_->batches() - 1}) {
    prepare_for(Tensor(DType::i64, {data_->batch(index).count}));
  }
}

Future<Outputs> GraphRunner::start(Launch launch, double progress) {
  // An output that is still held would make the update of a variable copy it.
  latest_.reset();
  Tensor rows;
  if (data_ != nullptr) {
    if (batch() == 0) {
      order_ = data_->order(runs_ / runs_an_epoch());
      std::ranges::fill(sums_, 0.0);
      epoch_ = {};
    }
    const Part part = data_->batch(batch());
    rows = order_.view(part.begin, {part.count});
  }
  return launch(graph_.graph, feeds(rows, progress), static_cast<std::uint64_t>(runs_));
}

void GraphRunner::finish(const Future<Outputs>& run, std::chrono::steady_clock::duration time) {
  const Outputs& outputs = run.get();
  for (std::size_t metric = 0; metric < sums_.size(); ++metric) {
    for (const Component& part : outputs[graph_.outputs.size() + metric]) {
      sums_[metric] += sum_of(part.tensor);
    }
  }
  if (data_ != nullptr) {
    for (Throughput* throughput : {&epoch_, &total_}) {
      throughput->samples += data_->batch(batch()).count;
      throughput->time += time;
    }
  }
  ++runs_;
  latest_ = run;
}

void GraphRunner::report_metrics(std::vector<Metric>& metrics) const {
  if (epoch_.samples == 0) return;
  for (std::size_t metric = 0; metric < sums_.size(); ++metric) {
    metrics.push_back(
        {graph_.metrics[metric], sums_[metric] / static_cast<double>(epoch_.samples)});
  }
}

void GraphRunner::report_outputs(std::vector<NamedOutput>& outputs) const {
  if (!latest_) return;
  for (std::size_t output = 0; output < graph_.outputs.size(); ++output) {
    outputs.push_back({graph_.outputs[output], latest_->get()[output]});
  }
}

std::vector<Tensor> GraphRunner::feeds(const Tensor& rows, double progress) const {
  const auto value_of = [&](const Feed& feed) -> Tensor {
    // clang-format off
    switch (feed.kind) {
      case Feed::Kind::field: return data_->field(feed.field);
      case Feed::Kind::rows: return rows;
      case Feed::Kind::batch_size: return scalar_of(feed.dtype, rows.count());
      case Feed::Kind::step: return scalar_of(feed.dtype, runs_);
      case Feed::Kind::progress: return scalar_of(feed.dtype, progress);
      case Feed::Kind::input: break;
    }
    // clang-format on
    refuse("{}: nothing gives it a value; use a Constant, or the Batch of a data set",
           feed.subject);
  };
  std::vector<Tensor> tensors;
  tensors.reserve(graph_.feeds.size());
  for (const Feed& feed : graph_.feeds) tensors.push_back(value_of(feed));
  return tensors;
}

}  // namespace rondo
