// The bodies of attention's gradient. Each computes anew the scores that it needs, and each element
// of a result is summed by one thread, so there are no atomics. A *share* is the weight that a
// query gives to a key, and a *slope* is the gradient by their score.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "gpu/work/any_float.hpp"
#include "gpu/work/attention.hpp"
#include "gpu/work/block.hpp"
#include "gpu/work/transformer.hpp"

namespace rondo::work {

/// One head of one query, and one key.
class AttentionPair {
 public:
  using Statistics = AttentionGrad::Statistics;

  struct Terms {
    float share = 0;
    /// By the masked score, and by the dot product of the query and the key.
    float slope = 0;
    float product_slope = 0;
  };

  RONDO_ANYWHERE AttentionPair(const AttentionGrad& work, std::int64_t item, std::int64_t head,
                               std::int64_t query, std::int64_t key) {
    const Attention& forward = work.forward;
    const Attention::Range range = forward.range_of(item, query);
    if (key < range.first || key >= range.end) return;
    query_row_ = (item * forward.queries + query) * forward.heads + head;
    const std::int64_t key_row = (item * forward.keys + key) * forward.key_heads +
                                 head / (forward.heads / forward.key_heads);
    const float capped = capped_score(forward, query_row_, key_row);
    const float fraction = forward.softcap != 0 ? capped / forward.softcap : 0;
    factor_ = forward.scale * (1 - fraction * fraction);
    score_ = masked_score(forward, capped,
                          forward.mask_row(item, head, query) + key * forward.mask_strides[3]);
    by_share_ = dot_with_key(forward, forward.value_depth,
                             reinterpret_cast<const std::byte*>(work.gradient), query_row_,
                             forward.v, key_row);
  }

  /// The statistics of this key alone, with a `mean` that is still to be divided by the total.
  [[nodiscard]] RONDO_ANYWHERE Statistics statistics() const {
    const float greatest = std::fmax(score_, std::numeric_limits<float>::lowest());
    const float weight = std::exp(score_ - greatest);
    return {greatest, weight, weight * by_share_};
  }

  [[nodiscard]] RONDO_ANYWHERE Terms terms(const Statistics& all) const {
    if (query_row_ < 0 || all.total == 0) return {};
    const float share = std::exp(score_ - all.greatest) / all.total;
    const float slope = share * (by_share_ - all.mean);
    return {share, slope, slope * factor_};
  }

  /// With the statistics that the first stage has stored.
  [[nodiscard]] RONDO_ANYWHERE Terms terms(const AttentionGrad& work) const {
    return query_row_ < 0 ? Terms{} : terms(load_whole(work.statistics + query_row_));
  }

 private:
  /// Negative if the key is outside the query's range.
  std::int64_t query_row_ = -1;
  float score_ = 0;
  float by_share_ = 0;
  float factor_ = 0;
};

/// Adds to `out` the sum of `count` rows of `in`, each times its weight. A block's threads share
/// the `depth` elements, and `row_of` gives the number of each row.
template <class RowOf>
RONDO_ANYWHERE void add_weighted_rows(const BlockThread& thread, const float* weights, int count,
                                      DType dtype, const std::byte* in, const RowOf& row_of,
                                      std::int64_t depth, float* out) {
  for (std::int64_t at = thread.index; at < depth; at += thread.count) {
    float sum = 0;
    for (int each = 0; each < count; ++each) {
      if (weights[each] != 0)
        sum += weights[each] * load_float(dtype, in, row_of(each) * depth + at);
    }
    store_whole(out + at, load_whole(out + at) + sum);
  }
}

/// A block has one head of one query, and goes over its keys twice: first for the statistics.
struct AttentionByQueriesBody {
  using Statistics = AttentionGrad::Statistics;
  static constexpr int tile = AttentionBody::tile;

  [[nodiscard]] constexpr Grid grid() const {
    const Attention& forward = work.forward;
    return {forward.batch * forward.queries * forward.heads, tile,
            tile * (sizeof(Statistics) + sizeof(float))};
  }

  RONDO_ANYWHERE static Statistics joined(const Statistics& one, const Statistics& other) {
    const float greatest = std::fmax(one.greatest, other.greatest);
    const float own = std::exp(one.greatest - greatest);
    const float their = std::exp(other.greatest - greatest);
    return {greatest, one.total * own + other.total * their, one.mean * own + other.mean * their};
  }

  RONDO_ANYWHERE void run(const BlockThread& thread) const {
    const Attention& forward = work.forward;
    const std::int64_t head = thread.block % forward.heads;
    const std::int64_t query = thread.block / forward.heads % forward.queries;
    const std::int64_t item = thread.block / forward.heads / forward.queries;
    const Attention::Range range = forward.range_of(item, query);
    auto* const of_threads = as<Statistics>(thread.shared);
    auto* const slopes = as<float>(thread.shared + tile * sizeof(Statistics));

    Statistics all{std::numeric_limits<float>::lowest(), 0, 0};
    RONDO_KEEP_LOOP
    for (std::int64_t key = range.first + thread.index; key < range.end; key += tile)
      all = joined(all, AttentionPair(work, item, head, query, key).statistics());
    of_threads[thread.index] = all;
    thread.barrier();
    all = of_threads[0];
    RONDO_KEEP_LOOP
    for (int each = 1; each < tile; ++each) all = joined(all, of_threads[each]);
    if (all.total != 0) all.mean /= all.total;
    if (thread.index == 0) store_whole(work.statistics + thread.block, all);

    const std::int64_t key_head = head / (forward.heads / forward.key_heads);
    RONDO_KEEP_LOOP
    for (std::int64_t first = range.first; first < range.end; first += tile) {
      slopes[thread.index] =
          AttentionPair(work, item, head, query, first + thread.index).terms(all).product_slope;
      thread.barrier();
      const auto row_of = [&](int each) {
        return (item * forward.keys + first + each) * forward.key_heads + key_head;
      };
      add_weighted_rows(thread, slopes, pack_length(first, range.end, tile), forward.key_dtype,
                        forward.k, row_of, forward.depth,
                        work.by_queries + thread.block * forward.depth);
      thread.barrier();
    }
  }

  AttentionGrad work;
};

/// A block has one head of one key, and goes over the queries of each head that shares it.
struct AttentionByKeysBody {
  static constexpr int tile = AttentionBody::tile;

  [[nodiscard]] constexpr Grid grid() const {
    const Attention& forward = work.forward;
    return {forward.batch * forward.keys * forward.key_heads, tile, sizeof(float) * 2 * tile};
  }

  RONDO_ANYWHERE void run(const BlockThread& thread) const {
    const Attention& forward = work.forward;
    const std::int64_t group = forward.heads / forward.key_heads;
    const std::int64_t first_head = thread.block % forward.key_heads * group;
    const std::int64_t key = thread.block / forward.key_heads % forward.keys;
    const std::int64_t item = thread.block / forward.key_heads / forward.keys;
    auto* const shares = as<float>(thread.shared);
    float* const slopes = shares + tile;

    RONDO_KEEP_LOOP
    for (std::int64_t head = first_head; head < first_head + group; ++head) {
      RONDO_KEEP_LOOP
      for (std::int64_t first = forward.is_causal ? key : 0; first < forward.queries;
           first += tile) {
        const int count = pack_length(first, forward.queries, tile);
        if (thread.index < count) {
          const auto terms = AttentionPair(work, item, head, first + thread.index, key).terms(work);
          shares[thread.index] = terms.share;
          slopes[thread.index] = terms.product_slope;
        }
        thread.barrier();
        const auto row_of = [&](int each) {
          return (item * forward.queries + first + each) * forward.heads + head;
        };
        add_weighted_rows(thread, slopes, count, DType::f32, forward.q, row_of, forward.depth,
                          work.by_keys + thread.block * forward.depth);
        add_weighted_rows(thread, shares, count, DType::f32,
                          reinterpret_cast<const std::byte*>(work.gradient), row_of,
                          forward.value_depth, work.by_values + thread.block * forward.value_depth);
        thread.barrier();
      }
    }
  }

  AttentionGrad work;
};

/// A thread has one element of the mask, and sums the slopes of the scores that it is added to.
struct AttentionByMaskBody {
  [[nodiscard]] constexpr std::int64_t units() const { return work.mask_count; }

  RONDO_ANYWHERE void run(Thread thread) const {
    const Attention& forward = work.forward;
    const std::array extents{forward.batch, forward.heads, forward.queries, forward.keys};
    std::int64_t repeats = 1;
    for (int axis = 0; axis < 4; ++axis)
      repeats *= forward.mask_strides[axis] == 0 ? extents[axis] : 1;
    thread.for_share_of(units(), [&](std::int64_t place) {
      double sum = 0;
      RONDO_KEEP_LOOP
      for (std::int64_t repeat = 0; repeat < repeats; ++repeat) {
        std::array<std::int64_t, 4> at{};
        std::int64_t rest = repeat;
        for (int axis = 0; axis < 4; ++axis) {
          const std::int64_t stride = forward.mask_strides[axis];
          at[axis] = (stride == 0 ? rest : place / stride) % extents[axis];
          if (stride == 0) rest /= extents[axis];
        }
        sum += AttentionPair(work, at[0], at[1], at[2], at[3]).terms(work).slope;
      }
      store_whole(work.by_mask + place, static_cast<float>(sum));
    });
  }

  AttentionGrad work;
};

template <class Card>
void dispatch(const AttentionGrad& work, Card& card) {
  if (work.stage == AttentionGrad::Stage::queries) {
    card.launch(AttentionByQueriesBody{work});
  } else if (work.stage == AttentionGrad::Stage::keys_and_values) {
    card.launch(AttentionByKeysBody{work});
  } else {
    card.launch(AttentionByMaskBody{work});
  }
}

}  // namespace rondo::work
