// The body of attention. A block has one head of one query, and takes its keys a tile at a time:
// each thread scores one key, and then adds the tile's values to its elements of the result. Sums
// are relative to the greatest score so far, and shrink when a greater one turns up.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "gpu/work/any_float.hpp"
#include "gpu/work/block.hpp"
#include "gpu/work/transformer.hpp"

namespace rondo::work {

/// The dot product of a row of `left`, in the queries' dtype, and one of `right`, in the keys'.
RONDO_ANYWHERE float dot_with_key(const Attention& work, std::int64_t depth, const std::byte* left,
                                  std::int64_t query_row, const std::byte* right,
                                  std::int64_t key_row) {
  float sum = 0;
  RONDO_KEEP_LOOP
  for (std::int64_t at = 0; at < depth; at += run_lanes) {
    const int length = pack_length(at, depth, run_lanes);
    sum += dot(load_floats(work.dtype, left, query_row * depth + at, length),
               load_floats(work.key_dtype, right, key_row * depth + at, length));
  }
  return sum;
}

RONDO_ANYWHERE float capped_score(const Attention& work, std::int64_t query_row,
                                  std::int64_t key_row) {
  const float score =
      work.scale * dot_with_key(work, work.depth, work.q, query_row, work.k, key_row);
  return work.softcap != 0 ? work.softcap * std::tanh(score / work.softcap) : score;
}

RONDO_ANYWHERE float masked_score(const Attention& work, float score, std::int64_t mask_place) {
  if (work.mask == nullptr) return score;
  if (!work.mask_is_bool) return score + load_float(work.dtype, work.mask, mask_place);
  const bool is_seen = load_whole(as<std::uint8_t>(work.mask) + mask_place) != 0;
  return is_seen ? score : -std::numeric_limits<float>::infinity();
}

struct AttentionBody {
  static constexpr int tile = 64;

  [[nodiscard]] constexpr Grid grid() const {
    return {work.batch * work.queries * work.heads, tile,
            sizeof(float) * static_cast<std::size_t>(std::int64_t{2} * tile + work.value_depth)};
  }

  RONDO_ANYWHERE void run(const BlockThread& thread) const {
    const std::int64_t head = thread.block % work.heads;
    const std::int64_t query = thread.block / work.heads % work.queries;
    const std::int64_t item = thread.block / work.heads / work.queries;
    const std::int64_t first_row =
        item * work.keys * work.key_heads + head / (work.heads / work.key_heads);
    const std::int64_t mask_row = work.mask_row(item, head, query);
    const Attention::Range range = work.range_of(item, query);
    auto* const scores = as<float>(thread.shared);
    float* const shares = scores + tile;
    // A thread touches only its own elements of these.
    float* const sums = shares + tile;
    for (std::int64_t at = thread.index; at < work.value_depth; at += tile) sums[at] = 0;

    float greatest = std::numeric_limits<float>::lowest();
    float total = 0;
    RONDO_KEEP_LOOP
    for (std::int64_t first = range.first; first < range.end; first += tile) {
      const int count = pack_length(first, range.end, tile);
      const std::int64_t key = first + thread.index;
      if (thread.index < count) {
        const float score = capped_score(work, thread.block, first_row + key * work.key_heads);
        scores[thread.index] = masked_score(work, score, mask_row + key * work.mask_strides[3]);
      }
      thread.barrier();
      const float before = greatest;
      for (int each = 0; each < count; ++each) greatest = std::fmax(greatest, scores[each]);
      if (thread.index < count) shares[thread.index] = std::exp(scores[thread.index] - greatest);
      thread.barrier();
      const float shrinking = std::exp(before - greatest);
      total *= shrinking;
      for (int each = 0; each < count; ++each) total += shares[each];
      for (std::int64_t at = thread.index; at < work.value_depth; at += tile) {
        float sum = 0;
        for (int each = 0; each < count; ++each) {
          const std::int64_t row = first_row + (first + each) * work.key_heads;
          sum += shares[each] * load_float(work.key_dtype, work.v, row * work.value_depth + at);
        }
        sums[at] = sums[at] * shrinking + sum;
      }
    }
    for (std::int64_t at = thread.index; at < work.value_depth; at += tile) {
      store_float(work.dtype, work.out, thread.block * work.value_depth + at,
                  total == 0 ? 0 : sums[at] / total);
    }
  }

  Attention work;
};

template <class Card>
void dispatch(const Attention& work, Card& card) {
  card.launch(AttentionBody{work});
}

}  // namespace rondo::work
