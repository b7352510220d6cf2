// How attention and its gradient cut up their work on a CPU. A *band* is some neighbouring queries,
// with all their heads that share one head of keys. Each head of each of them is a *row*.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/split.hpp"
#include "gpu/work/transformer.hpp"

namespace rondo::ops {

struct Band {
  std::int64_t item;
  std::int64_t key_head;
  Part queries;
  std::int64_t rows;
};

/// Keeps a reference to the work, whose queries and mask of floats are f32.
class Bands {
 public:
  /// The keys that go into one matrix product.
  static constexpr std::int64_t chunk_keys = 256;

  explicit Bands(const work::Attention& work);

  /// For one head of keys of one item of the batch.
  [[nodiscard]] std::int64_t count_down() const { return count_down_; }
  [[nodiscard]] std::int64_t count() const { return work_.batch * count_down_ * work_.key_heads; }
  [[nodiscard]] std::int64_t most_rows() const { return most_queries_ * group_; }
  /// The most keys that `keys_of` gives for any band.
  [[nodiscard]] std::int64_t most_keys() const;

  [[nodiscard]] Band at(std::int64_t item, std::int64_t down, std::int64_t key_head) const;
  [[nodiscard]] Band at(std::int64_t index) const;

  /// The least range that covers those of the band's queries.
  [[nodiscard]] work::Attention::Range keys_of(const Band& band) const;
  /// The part of `keys` that is within the row's range. If there are none, it begins where they do.
  [[nodiscard]] Part seen_by(const Band& band, std::int64_t row, Part keys) const;
  /// Among the heads of all the queries.
  [[nodiscard]] std::int64_t place_of(const Band& band, std::int64_t row) const;
  [[nodiscard]] std::int64_t mask_place(const Band& band, std::int64_t row, std::int64_t key) const;
  /// Some of the band's keys or values, which lie at `data` and have that depth.
  [[nodiscard]] work::Weights rows_of(const std::byte* data, std::int64_t depth, const Band& band,
                                      Part keys) const;

  /// Sets `out`, which is dense, to the band's queries times the scale.
  void load_queries(const Band& band, float* out) const;
  void cap(float* scores, std::int64_t count) const;
  void mask(const Band& band, std::int64_t row, Part keys, float* scores) const;

 private:
  const work::Attention& work_;
  std::int64_t group_;
  std::int64_t count_down_;
  std::int64_t most_queries_;
};

}  // namespace rondo::ops
