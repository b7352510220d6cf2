// A band takes its keys a chunk at a time, and keeps sums that are relative to the greatest score
// so far. Where there are too few bands to keep a pool busy, each one's keys are cut into parts,
// which are joined later.
#include "ops/transformer/attention_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/product.hpp"
#include "ops/transformer/attention_bands.hpp"
#include "ops/transformer/support.hpp"

namespace rondo::ops {
namespace {

using KeyRange = work::Attention::Range;

// For each head of a band: its weighted values, then its greatest score and its sum of weights.
struct PartialResults {
  [[nodiscard]] float* values(std::int64_t row) const { return data + row * (depth + 2); }
  [[nodiscard]] float& greatest(std::int64_t row) const { return values(row)[depth]; }
  [[nodiscard]] float& total(std::int64_t row) const { return values(row)[depth + 1]; }

  void clear(std::int64_t row) const {
    std::fill_n(values(row), depth + 2, 0.0F);
    greatest(row) = std::numeric_limits<float>::lowest();
  }

  void add(std::int64_t row, const float* more, float their_greatest, float their_total) const {
    const float top = std::max(greatest(row), their_greatest);
    const float own = greatest(row) == top ? 1 : std::exp(greatest(row) - top);
    const float their = their_greatest == top ? 1 : std::exp(their_greatest - top);
    float* const sums = values(row);
    for (std::int64_t at = 0; at < depth; ++at) sums[at] = sums[at] * own + more[at] * their;
    total(row) = total(row) * own + their_total * their;
    greatest(row) = top;
  }

  float* data;
  std::int64_t depth;
};

class CpuAttention {
 public:
  explicit CpuAttention(const work::Attention& work) : work_(work), bands_(work) {}

  void run(KernelContext& context) const {
    const std::int64_t bands = bands_.count();
    const std::int64_t longest = bands_.most_keys();
    constexpr std::int64_t enough_units = 32;
    const std::int64_t chunks = std::max<std::int64_t>(block_count(longest, Bands::chunk_keys), 1);
    const std::int64_t part_chunks = block_count(chunks, block_count(enough_units, bands));
    const std::int64_t parts = block_count(chunks, part_chunks);
    const std::int64_t part_keys = part_chunks * Bands::chunk_keys;
    const std::int64_t floats = bands_.most_rows() * (work_.value_depth + 2);
    Tensor kept = parts > 1 ? context.allocate(DType::f32, {parts * bands * floats}) : Tensor();
    const auto kept_by = [&](std::int64_t unit) {
      return PartialResults{mutable_data_of<float>(kept) + unit * floats, work_.value_depth};
    };

    const double cost = product_cost(
        DType::f32,
        std::max<std::int64_t>(2 * bands_.most_rows(), 64) * std::min(longest, part_keys),
        work_.depth + work_.value_depth);
    context.shard(parts * bands, cost, [&](std::int64_t begin, std::int64_t end) {
      const Buffers buffers(*this, std::min(longest, Bands::chunk_keys));
      const Scratch<float> own(parts > 1 ? 0 : floats);
      for (std::int64_t unit = begin; unit < end; ++unit) {
        const Band taken = bands_.at(unit % bands);
        KeyRange keys = bands_.keys_of(taken);
        keys.first += unit / bands * part_keys;
        keys.end = std::min(keys.end, keys.first + part_keys);
        const auto results =
            parts > 1 ? kept_by(unit) : PartialResults{own.data(), work_.value_depth};
        attend(taken, keys, buffers, results);
        if (parts == 1) finish(taken, results);
      }
    });
    for (std::int64_t index = 0; parts > 1 && index < bands; ++index) {
      const Band taken = bands_.at(index);
      for (std::int64_t part = 1; part < parts; ++part) {
        const PartialResults more = kept_by(part * bands + index);
        for (std::int64_t row = 0; row < taken.rows; ++row)
          kept_by(index).add(row, more.values(row), more.greatest(row), more.total(row));
      }
      finish(taken, kept_by(index));
    }
  }

 private:
  struct Buffers {
    Buffers(const CpuAttention& of, std::int64_t keys)
        : queries(of.bands_.most_rows() * of.work_.depth),
          scores(of.bands_.most_rows() * (block_count(keys, 16) * 16 + 2)),
          widened(keys * std::max(of.work_.depth, of.work_.value_depth)),
          weighted(of.bands_.most_rows() * of.work_.value_depth) {}

    Scratch<float> queries;
    Scratch<float> scores;
    Scratch<float> widened;
    Scratch<float> weighted;
  };

  void attend(const Band& band, KeyRange keys, const Buffers& buffers,
              const PartialResults& results) const {
    for (std::int64_t row = 0; row < band.rows; ++row) results.clear(row);
    bands_.load_queries(band, buffers.queries.data());
    for (std::int64_t first = keys.first; first < keys.end; first += Bands::chunk_keys)
      add_chunk(band, {first, std::min(Bands::chunk_keys, keys.end - first)}, buffers, results);
  }

  void add_chunk(const Band& band, Part chunk, const Buffers& buffers,
                 const PartialResults& results) const {
    const std::int64_t rows = band.rows;
    const std::int64_t stride = block_count(chunk.count, 16) * 16;
    float* const scores = buffers.scores.data();
    float* const greatest = scores + rows * stride;
    float* const totals = greatest + rows;
    multiply_by_weights(buffers.queries.data(), rows,
                        bands_.rows_of(work_.k, work_.depth, band, chunk), scores, stride,
                        buffers.widened.data());
    for (std::int64_t row = 0; row < rows; ++row) {
      const Part seen = bands_.seen_by(band, row, chunk);
      float* const line = scores + row * stride;
      float* const from = line + (seen.begin - chunk.begin);
      bands_.cap(from, seen.count);
      bands_.mask(band, row, seen, from);
      greatest[row] = results.greatest(row);
      totals[row] = exponentiate(from, seen.count, greatest[row]);
      std::fill(line, from, 0.0F);
      std::fill(from + seen.count, line + chunk.count, 0.0F);
    }

    const std::int64_t depth = work_.value_depth;
    widen_weights(bands_.rows_of(work_.v, depth, band, chunk), buffers.widened.data());
    multiply_tile({.rows = rows,
                   .columns = depth,
                   .depth = chunk.count,
                   .left = {reinterpret_cast<const std::byte*>(scores), stride, 1},
                   .right = {reinterpret_cast<const std::byte*>(buffers.widened.data()), depth, 1},
                   .out = reinterpret_cast<std::byte*>(buffers.weighted.data()),
                   .out_row_stride = depth},
                  {{0, rows}, {0, depth}}, [](Part) {});
    for (std::int64_t row = 0; row < rows; ++row)
      results.add(row, buffers.weighted.data() + row * depth, greatest[row], totals[row]);
  }

  void finish(const Band& band, const PartialResults& results) const {
    const std::int64_t depth = work_.value_depth;
    for (std::int64_t row = 0; row < band.rows; ++row) {
      float* const out = reinterpret_cast<float*>(work_.out) + bands_.place_of(band, row) * depth;
      const float total = results.total(row);
      if (total == 0) {
        std::fill_n(out, depth, 0.0F);
      } else {
        std::transform(results.values(row), results.values(row) + depth, out,
                       [total](float sum) { return sum / total; });
      }
    }
  }

  const work::Attention& work_;
  Bands bands_;
};

}  // namespace

void attend_on_cpu(KernelContext& context, const work::Attention& work) {
  CpuAttention(work).run(context);
}

}  // namespace rondo::ops
