// A band computes its scores anew, for all its keys at once, so a thread holds a fixed number of
// rows. A *share* is the weight that a row gives to a key, and a *slope* is the gradient by their
// score. The bands that add to the same elements do so in order, on one thread.
#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <numeric>

#include "op/vector/loops.hpp"
#include "ops/product.hpp"
#include "ops/transformer/attention_bands.hpp"
#include "ops/transformer/attention_kernel.hpp"
#include "ops/transformer/support.hpp"

namespace rondo::ops {
namespace {

void add_floats(const float* terms, std::int64_t count, float* sums) {
  auto* const out = reinterpret_cast<std::byte*>(sums);
  arithmetic_loop(Arithmetic::add, DType::f32)(out, reinterpret_cast<const std::byte*>(terms), out,
                                               count);
}

// One thread's memory for the backward pass of one band at a time.
class BandBackward {
 public:
  BandBackward(const work::AttentionGrad& work, const Bands& bands, std::int64_t most_keys)
      : work_(work),
        forward_(work.forward),
        bands_(bands),
        // With an odd number of cache lines, the rows do not evict one another.
        stride_((block_count(most_keys, 16) | 1) * 16),
        widest_(std::max(forward_.depth, forward_.value_depth)),
        queries_(bands.most_rows() * forward_.depth),
        gradients_(bands.most_rows() * forward_.value_depth),
        shares_(bands.most_rows() * stride_),
        slopes_(bands.most_rows() * stride_),
        capped_(stride_),
        widened_(Bands::chunk_keys * widest_),
        products_(std::max(Bands::chunk_keys, bands.most_rows()) * widest_) {}

  void add_to_inputs(const Band& band, float* by_keys, float* by_values) {
    const Part keys = compute_slopes(band, true);
    const std::int64_t depth = forward_.depth;
    for_each_chunk(keys, [&](Part chunk, std::int64_t offset) {
      add_to_keys(band, chunk, shares_.data() + offset, gradients_.data(), forward_.value_depth,
                  by_values);
      if (depth == 0) return;
      add_to_keys(band, chunk, slopes_.data() + offset, queries_.data(), depth, by_keys);
      widen_weights(bands_.rows_of(forward_.k, depth, band, chunk), widened_.data());
      multiply({.rows = band.rows,
                .columns = depth,
                .depth = chunk.count,
                .left = matrix(slopes_.data() + offset, stride_, 1),
                .right = matrix(widened_.data(), depth, 1),
                .alpha = forward_.scale});
      for (std::int64_t row = 0; row < band.rows; ++row) {
        add_floats(products_.data() + row * depth, depth,
                   work_.by_queries + bands_.place_of(band, row) * depth);
      }
    });
  }

  void add_to_mask(const Band& band) {
    const Part keys = compute_slopes(band, false);
    for (std::int64_t row = 0; row < band.rows && keys.count > 0; ++row) {
      const float* const slopes = slopes_.data() + row * stride_;
      float* const sums = work_.by_mask + bands_.mask_place(band, row, keys.begin);
      if (forward_.mask_strides[3] != 0) {
        add_floats(slopes, keys.count, sums);
      } else {
        *sums += std::accumulate(slopes, slopes + keys.count, 0.0F);
      }
    }
  }

 private:
  static Matrix matrix(const float* data, std::int64_t row_stride, std::int64_t column_stride) {
    return {reinterpret_cast<const std::byte*>(data), row_stride, column_stride};
  }

  static void for_each_chunk(Part keys, FunctionRef<void(Part, std::int64_t offset)> body) {
    for (std::int64_t offset = 0; offset < keys.count; offset += Bands::chunk_keys)
      body({keys.begin + offset, std::min(Bands::chunk_keys, keys.count - offset)}, offset);
  }

  void multiply(Product product) {
    product.out = reinterpret_cast<std::byte*>(products_.data());
    product.out_row_stride = product.columns;
    multiply_tile(product, {{0, product.rows}, {0, product.columns}}, [](Part) {});
  }

  // Gives the keys of which the rows then hold the shares and the slopes. Those are by the scores
  // as they are before the cap if `undoes_cap`, and otherwise as they are after the mask.
  Part compute_slopes(const Band& band, bool undoes_cap) {
    const work::Attention::Range range = bands_.keys_of(band);
    if (range.first >= range.end) return {0, 0};
    const Part keys{range.first, range.end - range.first};
    const std::int64_t value_depth = forward_.value_depth;
    bands_.load_queries(band, queries_.data());
    for (std::int64_t row = 0; row < band.rows; ++row) {
      std::copy_n(work_.gradient + bands_.place_of(band, row) * value_depth, value_depth,
                  gradients_.data() + row * value_depth);
    }
    for_each_chunk(keys, [&](Part chunk, std::int64_t offset) {
      multiply_by_weights(queries_.data(), band.rows,
                          bands_.rows_of(forward_.k, forward_.depth, band, chunk),
                          shares_.data() + offset, stride_, widened_.data());
      multiply_by_weights(gradients_.data(), band.rows,
                          bands_.rows_of(forward_.v, value_depth, band, chunk),
                          slopes_.data() + offset, stride_, widened_.data());
    });
    for (std::int64_t row = 0; row < band.rows; ++row)
      finish_row(band, row, keys, undoes_cap && forward_.softcap != 0);
    return keys;
  }

  void finish_row(const Band& band, std::int64_t row, Part keys, bool undoes_cap) {
    const Part seen = bands_.seen_by(band, row, keys);
    const std::int64_t skipped = seen.begin - keys.begin;
    float* const shares = shares_.data() + row * stride_ + skipped;
    float* const slopes = slopes_.data() + row * stride_ + skipped;
    float* const capped = capped_.data();
    bands_.cap(shares, seen.count);
    if (undoes_cap) std::copy_n(shares, seen.count, capped);
    bands_.mask(band, row, seen, shares);
    float greatest = std::numeric_limits<float>::lowest();
    softmax_gradient(shares, exponentiate(shares, seen.count, greatest), slopes, seen.count);
    const float softcap = forward_.softcap;
    for (std::int64_t at = 0; undoes_cap && at < seen.count; ++at)
      slopes[at] *= 1 - (capped[at] / softcap) * (capped[at] / softcap);
    for (float* const from : {shares, slopes}) {
      std::fill(from - skipped, from, 0.0F);
      std::fill(from + seen.count, from - skipped + keys.count, 0.0F);
    }
  }

  // Adds to each key's `sums` the band's `rows`, each times its weight for that key.
  void add_to_keys(const Band& band, Part chunk, const float* weights, const float* rows,
                   std::int64_t depth, float* sums) {
    Matrix left = matrix(weights, 1, stride_);
    // A product needs a lone row to be dense.
    const Scratch<float> lone(chunk.count == 1 ? band.rows : 0);
    if (chunk.count == 1) {
      for (std::int64_t row = 0; row < band.rows; ++row) lone.data()[row] = weights[row * stride_];
      left = matrix(lone.data(), band.rows, 1);
    }
    multiply({.rows = chunk.count,
              .columns = depth,
              .depth = band.rows,
              .left = left,
              .right = matrix(rows, depth, 1)});
    for (std::int64_t key = 0; key < chunk.count; ++key) {
      const std::int64_t place = band.item * forward_.keys + chunk.begin + key;
      add_floats(products_.data() + key * depth, depth,
                 sums + (place * forward_.key_heads + band.key_head) * depth);
    }
  }

  const work::AttentionGrad& work_;
  const work::Attention& forward_;
  const Bands& bands_;
  std::int64_t stride_;
  std::int64_t widest_;
  Scratch<float> queries_;
  Scratch<float> gradients_;
  Scratch<float> shares_;
  Scratch<float> slopes_;
  Scratch<float> capped_;
  Scratch<float> widened_;
  Scratch<float> products_;
};

class CpuAttentionGrad {
 public:
  explicit CpuAttentionGrad(const work::AttentionGrad& work)
      : work_(work),
        forward_(work.forward),
        bands_(forward_),
        most_keys_(bands_.most_keys()),
        band_cost_(product_cost(DType::f32, 3 * bands_.most_rows() * most_keys_,
                                forward_.depth + forward_.value_depth)) {}

  // Where there are too few heads to keep a pool busy, each one's bands are dealt out to parts.
  // All parts but the first have sums of their own for the keys and the values.
  void add_to_inputs(KernelContext& context) const {
    constexpr std::int64_t enough_units = 16;
    const std::int64_t heads = forward_.batch * forward_.key_heads;
    const std::int64_t parts = std::min(bands_.count_down(), block_count(enough_units, heads));
    const std::int64_t key_floats = heads * forward_.keys * forward_.depth;
    const std::int64_t value_floats = heads * forward_.keys * forward_.value_depth;
    Tensor kept = context.allocate(DType::f32, {parts - 1, key_floats + value_floats});
    float* const of_keys = mutable_data_of<float>(kept);
    float* const of_values = of_keys + (parts - 1) * key_floats;
    fill_with_zeros(context, kept);

    const double cost = band_cost_ * static_cast<double>(block_count(bands_.count_down(), parts));
    context.shard(parts * heads, cost, [&](std::int64_t begin, std::int64_t end) {
      BandBackward backward(work_, bands_, most_keys_);
      for (std::int64_t unit = begin; unit < end; ++unit) {
        const std::int64_t part = unit / heads;
        const std::int64_t head = unit % heads;
        for (std::int64_t down = part; down < bands_.count_down(); down += parts) {
          backward.add_to_inputs(
              bands_.at(head / forward_.key_heads, down, head % forward_.key_heads),
              part == 0 ? work_.by_keys : of_keys + (part - 1) * key_floats,
              part == 0 ? work_.by_values : of_values + (part - 1) * value_floats);
        }
      }
    });
    add_parts(context, of_keys, parts - 1, key_floats, work_.by_keys);
    add_parts(context, of_values, parts - 1, value_floats, work_.by_values);
  }

  // A unit takes the bands that differ only along the axes on which the mask is broadcast.
  void add_to_mask(KernelContext& context) const {
    const std::array extents{forward_.batch, forward_.key_heads, bands_.count_down()};
    std::int64_t units = 1;
    for (std::size_t axis = 0; axis < extents.size(); ++axis)
      units *= forward_.mask_strides[axis] != 0 ? extents[axis] : 1;
    const std::int64_t repeats = bands_.count() / units;
    const double cost = band_cost_ * static_cast<double>(repeats);
    context.shard(units, cost, [&](std::int64_t begin, std::int64_t end) {
      BandBackward backward(work_, bands_, most_keys_);
      for (std::int64_t index = begin * repeats; index < end * repeats; ++index) {
        std::int64_t unit = index / repeats;
        std::int64_t repeat = index % repeats;
        std::array<std::int64_t, 3> at{};
        for (std::size_t axis = 0; axis < at.size(); ++axis) {
          std::int64_t& rest = forward_.mask_strides[axis] != 0 ? unit : repeat;
          at[axis] = rest % extents[axis];
          rest /= extents[axis];
        }
        backward.add_to_mask(bands_.at(at[0], at[2], at[1]));
      }
    });
  }

 private:
  static void add_parts(KernelContext& context, const float* parts, std::int64_t count,
                        std::int64_t floats, float* sums) {
    if (count == 0) return;
    const double cost = 0.2 * static_cast<double>(count);
    context.shard(floats, cost, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t part = 0; part < count; ++part)
        add_floats(parts + part * floats + begin, end - begin, sums + begin);
    });
  }

  const work::AttentionGrad& work_;
  const work::Attention& forward_;
  Bands bands_;
  std::int64_t most_keys_;
  double band_cost_;
};

}  // namespace

void differentiate_attention_on_cpu(KernelContext& context, const work::AttentionGrad& work) {
  const CpuAttentionGrad backward(work);
  backward.add_to_inputs(context);
  if (work.by_mask != nullptr) backward.add_to_mask(context);
}

}  // namespace rondo::ops
