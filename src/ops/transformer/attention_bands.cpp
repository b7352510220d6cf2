#include "ops/transformer/attention_bands.hpp"

#include <algorithm>
#include <limits>

#include "ops/families.hpp"
#include "ops/transformer/support.hpp"

namespace rondo::ops {
namespace {

constexpr std::int64_t usual_band_rows = 128;

}  // namespace

Bands::Bands(const work::Attention& work)
    : work_(work),
      group_(work.heads / work.key_heads),
      count_down_(block_count(work.queries, std::max<std::int64_t>(usual_band_rows / group_, 1))),
      most_queries_(block_count(work.queries, count_down_)) {}

std::int64_t Bands::most_keys() const {
  std::int64_t most = 0;
  for (std::int64_t index = 0; index < count(); index += work_.key_heads) {
    const work::Attention::Range keys = keys_of(at(index));
    most = std::max(most, keys.end - keys.first);
  }
  return most;
}

Band Bands::at(std::int64_t item, std::int64_t down, std::int64_t key_head) const {
  const std::int64_t top = down * most_queries_;
  const std::int64_t queries = std::min(most_queries_, work_.queries - top);
  return {item, key_head, {top, queries}, queries * group_};
}

Band Bands::at(std::int64_t index) const {
  const std::int64_t line = index / work_.key_heads;
  return at(line / count_down_, line % count_down_, index % work_.key_heads);
}

work::Attention::Range Bands::keys_of(const Band& band) const {
  work::Attention::Range all{work_.keys, 0};
  for (std::int64_t query = 0; query < band.queries.count; ++query) {
    const work::Attention::Range own = work_.range_of(band.item, band.queries.begin + query);
    if (own.first < own.end) all = {std::min(all.first, own.first), std::max(all.end, own.end)};
  }
  return all;
}

std::int64_t Bands::place_of(const Band& band, std::int64_t row) const {
  const std::int64_t query = band.item * work_.queries + band.queries.begin + row / group_;
  return query * work_.heads + band.key_head * group_ + row % group_;
}

Weights Bands::rows_of(const std::byte* data, std::int64_t depth, const Band& band,
                       Part keys) const {
  const std::int64_t bytes = depth * width_of(work_.key_dtype);
  const std::int64_t row = (band.item * work_.keys + keys.begin) * work_.key_heads;
  return {work_.key_dtype, data + (row + band.key_head) * bytes, work_.key_heads * bytes,
          keys.count, depth};
}

Part Bands::seen_by(const Band& band, std::int64_t row, Part keys) const {
  const work::Attention::Range own = work_.range_of(band.item, band.queries.begin + row / group_);
  const Part seen = intersection(keys, {own.first, own.end - own.first});
  return seen.count > 0 ? seen : Part{keys.begin, 0};
}

std::int64_t Bands::mask_place(const Band& band, std::int64_t row, std::int64_t key) const {
  return key * work_.mask_strides[3] + work_.mask_row(band.item,
                                                      band.key_head * group_ + row % group_,
                                                      band.queries.begin + row / group_);
}

void Bands::load_queries(const Band& band, float* out) const {
  const std::int64_t depth = work_.depth;
  for (std::int64_t row = 0; row < band.rows; ++row) {
    const float* const query =
        reinterpret_cast<const float*>(work_.q) + place_of(band, row) * depth;
    std::transform(query, query + depth, out + row * depth,
                   [scale = work_.scale](float value) { return value * scale; });
  }
}

void Bands::cap(float* scores, std::int64_t count) const {
  const float softcap = work_.softcap;
  if (softcap == 0) return;
  for (std::int64_t at = 0; at < count; ++at) scores[at] /= softcap;
  auto* const bytes = reinterpret_cast<std::byte*>(scores);
  tanh_loop(DType::f32)(bytes, bytes, count);
  for (std::int64_t at = 0; at < count; ++at) scores[at] *= softcap;
}

void Bands::mask(const Band& band, std::int64_t row, Part keys, float* scores) const {
  if (work_.mask == nullptr || keys.count == 0) return;
  const std::int64_t stride = work_.mask_strides[3];
  const std::int64_t first = mask_place(band, row, keys.begin);
  if (work_.mask_is_bool) {
    const auto* const seen = reinterpret_cast<const std::uint8_t*>(work_.mask) + first;
    for (std::int64_t at = 0; at < keys.count; ++at)
      scores[at] = seen[at * stride] != 0 ? scores[at] : -std::numeric_limits<float>::infinity();
  } else {
    const auto* const terms = reinterpret_cast<const float*>(work_.mask) + first;
    for (std::int64_t at = 0; at < keys.count; ++at) scores[at] += terms[at * stride];
  }
}

}  // namespace rondo::ops
