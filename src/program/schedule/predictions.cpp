#include "program/schedule/predictions.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "core/same_bits.hpp"
#include "graph/inference.hpp"
#include "graph/placement.hpp"

namespace rondo {
namespace {

TensorType with_rows(TensorType type, std::int64_t rows) {
  type.shape[0] = rows;
  return type;
}

std::size_t bytes_a_row(const Tensor& tensor) {
  return tensor.bytes() / static_cast<std::size_t>(tensor.shape()[0]);
}

// Shares are in the order of the Batch's group, which another group of its devices may not have.
bool is_placed_as_batch(const ProgramGraph& graph, const Prediction& prediction) {
  const GraphData& data = *GraphData::of(graph.graph);
  const Placement placement = placement_of(data, data.outputs[prediction.output]);
  for (std::size_t feed = 0; feed < graph.feeds.size(); ++feed) {
    if (graph.feeds[feed].kind == Feed::Kind::rows &&
        std::ranges::equal(data.nodes[data.feeds[feed]].placement.devices(), placement.devices()))
      return true;
  }
  return false;
}

// True if each member has its share of the batch, and false if each has all of it.
bool has_shares(const ProgramGraph& graph, const Prediction& prediction,
                std::span<const TensorType> types, std::int64_t rows) {
  bool is_shared = is_placed_as_batch(graph, prediction);
  bool is_whole = true;
  std::vector<std::string> names;
  for (std::size_t rank = 0; rank < types.size(); ++rank) {
    const Shape& shape = types[rank].shape;
    const std::int64_t count = shape.rank() > 0 ? shape[0] : -1;
    is_shared = is_shared && count == part_of(rows, types.size(), rank).count;
    is_whole = is_whole && count == rows;
  }
  if (is_shared || is_whole) return is_shared;
  for (const TensorType& type : types) names.push_back(to_string(type));
  refuse(
      "{}: for a batch of {} rows it is {}; it needs a row for each, either all on one device or "
      "shared among the members of the Batch's group",
      prediction.subject, rows, fmt::join(names, " and "));
}

// The batch's rows, in pieces that are not empty.
Tensors pieces_of(const ProgramGraph& graph, const Prediction& prediction, const Outputs& outputs,
                  std::int64_t rows) {
  Tensors pieces;
  std::vector<TensorType> types;
  for (const Component& part : outputs[prediction.output]) {
    pieces.push_back(part.tensor);
    types.push_back(part.tensor.type());
  }
  if (has_shares(graph, prediction, types, rows)) {
    std::erase_if(pieces, [](const Tensor& piece) { return piece.shape()[0] == 0; });
    return pieces;
  }
  if (all_same_bits(pieces)) return {pieces.front()};
  fail(Code::failed_precondition,
       "{}: each member has all the batch's rows, and their values differ; join them with a "
       "collective, or pick one member with @",
       prediction.subject);
}

// `order` has the number of each row of `visited`. A part of a file has gaps in its numbers.
Tensor sorted_by_row(const Tensor& visited, std::span<const std::int64_t> order) {
  if (std::ranges::is_sorted(order)) return visited;
  std::vector<std::size_t> places(order.size());
  std::iota(places.begin(), places.end(), std::size_t{0});
  std::ranges::sort(places, {}, [&](std::size_t place) { return order[place]; });
  Tensor sorted(visited.dtype(), visited.shape());
  const std::size_t bytes = bytes_a_row(visited);
  for (std::size_t row = 0; row < places.size(); ++row)
    std::copy_n(visited.data() + places[row] * bytes, bytes, sorted.mutable_data() + row * bytes);
  return sorted;
}

}  // namespace

void Predictions::check(std::span<const TensorType> feeds, std::int64_t rows) const {
  if (graph_.predictions.empty()) return;
  const GraphData& data = *GraphData::of(graph_.graph);
  const std::vector<NodeTypes> inferred = infer_graph(data, feeds);
  if (inferred.empty()) return;
  for (const Prediction& prediction : graph_.predictions) {
    const ValueRef& value = data.outputs[prediction.output];
    const Placement placement = placement_of(data, value);
    std::vector<TensorType> types;
    for (const Device device : placement.devices())
      types.push_back(type_read(data, inferred, value, device));
    if (all_known(types)) has_shares(graph_, prediction, types, rows);
  }
}

void Predictions::add(const Outputs& outputs, const LoadedDataset& data, std::int64_t run) {
  if (graph_.predictions.empty()) return;
  const Part batch = data.batch(run % data.batches());
  tensors_.resize(graph_.predictions.size());
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    const Prediction& prediction = graph_.predictions[index];
    const Tensors pieces = pieces_of(graph_, prediction, outputs, batch.count);
    Tensor& all = tensors_[index];
    if (!all || all.shape()[0] != data.rows()) {
      const TensorType type = with_rows((all ? all : pieces.front()).type(), data.rows());
      Tensor room(type.dtype, type.shape);
      if (all) std::copy_n(all.data(), all.bytes(), room.mutable_data());
      all = std::move(room);
    }
    std::byte* next = all.mutable_data() + static_cast<std::size_t>(batch.begin) * bytes_a_row(all);
    for (const Tensor& piece : pieces) {
      if (with_rows(piece.type(), data.rows()) != all.type()) {
        refuse("{}: its rows must all have one type, but {} does not fit into {}",
               prediction.subject, to_string(piece.type()), to_string(all.type()));
      }
      next = std::copy_n(piece.data(), piece.bytes(), next);
    }
  }
  rows_ = batch.begin + batch.count;
  if (rows_ < data.rows()) return;
  const Tensor order = data.order(run / data.batches());
  for (Tensor& all : tensors_) all = sorted_by_row(all, order.elements<std::int64_t>());
}

Tensors Predictions::so_far() const {
  Tensors rows;
  for (const Tensor& all : tensors_)
    rows.push_back(all.view(0, with_rows(all.type(), rows_).shape));
  return rows;
}

void Predictions::restart(Tensors rows) {
  tensors_ = std::move(rows);
  rows_ = tensors_.empty() ? 0 : tensors_.front().shape()[0];
}

std::vector<std::vector<std::string>> Program::prediction_names() const {
  std::vector<std::vector<std::string>> names;
  for (const ProgramGraph& graph : definition_->graphs) {
    if (!graph.predictions.empty()) names.emplace_back();
    for (const Prediction& prediction : graph.predictions) names.back().push_back(prediction.name);
  }
  return names;
}

}  // namespace rondo
