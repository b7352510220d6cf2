#include "program/schedule/batch_feeder.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/holder.hpp"
#include "graph/graph_data.hpp"
#include "op/sharder.hpp"

namespace rondo {
namespace {

std::size_t bytes_of_row(const Tensor& field) {
  return field.bytes() / static_cast<std::size_t>(field.shape()[0]);
}

void copy_rows(const Tensor& field, std::span<const std::int64_t> rows, std::byte* share,
               Splitter& threads) {
  const std::size_t row_bytes = bytes_of_row(field);
  const double nanoseconds_a_row = 2 + 0.1 * static_cast<double>(row_bytes);
  shard(threads, std::ssize(rows), nanoseconds_a_row, [&](std::size_t begin, std::size_t end) {
    for (std::size_t place = begin; place < end; ++place) {
      const auto row = static_cast<std::size_t>(rows[place]);
      std::memcpy(share + place * row_bytes, field.data() + row * row_bytes, row_bytes);
    }
  });
}

void stream_rows(BatchFeeder::Reader& reader, std::span<const std::int64_t> rows,
                 Splitter& threads) {
  reader.stream->fill(rows.size() * bytes_of_row(reader.field),
                      [&](std::byte* share) { copy_rows(reader.field, rows, share, threads); });
}

const Tensor& align_rows(BatchFeeder::Reader& reader, const Tensor& field,
                         std::span<const std::int64_t> rows, Splitter& threads) {
  if (!reader.aligned || !reader.aligned.is_unique())
    reader.aligned = Tensor(reader.share.dtype, reader.share.shape);
  copy_rows(field, rows, reader.aligned.mutable_data(), threads);
  return reader.aligned;
}

bool needs_gathering(const BatchFeeder::Reader& reader) {
  return reader.stream || is_misaligned(reader.field);
}

template <class Number>
std::span<Number> numbers_in(std::span<Number> rows, const Part& part) {
  return rows.subspan(static_cast<std::size_t>(part.begin), static_cast<std::size_t>(part.count));
}

}  // namespace

BatchFeeder::BatchFeeder(const ProgramGraph& graph, const LoadedDataset& data, Splitter& threads)
    : data_(data), threads_(threads), is_sharded_(graph.is_sharded) {
  const GraphData& nodes = *GraphData::of(graph.graph);
  for (std::size_t feed = 0; feed < graph.feeds.size(); ++feed) {
    if (graph.feeds[feed].kind != Feed::Kind::field) continue;
    if (feed == 0 || nodes.feeds[feed] != nodes.feeds[feed - 1])
      nodes_.push_back({feed, graph.feeds[feed].field});
    std::vector<Reader>& readers = nodes_.back().readers;
    const auto devices = nodes.nodes[nodes.feeds[feed]].placement.devices();
    const Tensor& field = data.field(graph.feeds[feed].field);
    TensorType share = field.type();
    share.shape[0] = share_of(data.batch(0).count, devices.size(), readers.size()).count;
    readers.push_back({devices[readers.size()], field, share});
  }
}

std::vector<BatchFeeder::Reader*> BatchFeeder::readers() {
  std::vector<Reader*> all;
  for (BatchNode& node : nodes_) {
    for (Reader& reader : node.readers) all.push_back(&reader);
  }
  return all;
}

void BatchFeeder::feed(std::int64_t run, std::span<Tensor> feeds) {
  data_.check_unchanged();
  if (filled_run_ != run) fill_streams(run);
  const Tensor rows = rows_of(run);
  for (BatchNode& node : nodes_) {
    const std::size_t ranks = node.readers.size();
    Tensor& numbers = feeds[node.first_feed + ranks] = rows;
    // The members of a sharded graph read the same numbers, so all gather if one must.
    const bool all_gather = is_sharded_ && std::ranges::any_of(node.readers, needs_gathering);
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      Reader& reader = node.readers[rank];
      Tensor& fed = feeds[node.first_feed + rank];
      if (!all_gather && !needs_gathering(reader)) {
        fed = reader.field;
        continue;
      }
      const Part share = share_of(rows.shape()[0], ranks, rank);
      fed = reader.stream ? reader.stream->flip()
                          : align_rows(reader, data_.field(node.field),
                                       numbers_in(rows.elements<std::int64_t>(), share), threads_);
      if (!numbers.is_unique()) numbers = copy_of(rows);
      const auto places = numbers_in(numbers.mutable_elements<std::int64_t>(), share);
      std::iota(places.begin(), places.end(), std::int64_t{0});
    }
  }
}

void BatchFeeder::prefetch(std::int64_t run) noexcept try { fill_streams(run); } catch (...) {
  filled_run_.reset();
}

void BatchFeeder::fill_streams(std::int64_t run) {
  for (BatchNode& node : nodes_) {
    for (std::size_t rank = 0; rank < node.readers.size(); ++rank) {
      Reader& reader = node.readers[rank];
      if (!reader.stream) continue;
      const Tensor rows = rows_of(run);
      const Part share = share_of(rows.shape()[0], node.readers.size(), rank);
      stream_rows(reader, numbers_in(rows.elements<std::int64_t>(), share), threads_);
    }
  }
  filled_run_ = run;
}

Part BatchFeeder::share_of(std::int64_t rows, std::size_t ranks, std::size_t rank) const {
  return is_sharded_ ? Part{0, rows} : part_of(rows, ranks, rank);
}

Tensor BatchFeeder::rows_of(std::int64_t run) {
  if (const std::int64_t epoch = run / data_.batches(); epoch_ != epoch) {
    order_ = data_.order(epoch);
    epoch_ = epoch;
  }
  const Part part = data_.batch(run % data_.batches());
  return order_.view(part.begin, {part.count});
}

}  // namespace rondo
