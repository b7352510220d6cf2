// The work of a transformer's layers. Their bodies are in linear.hpp, rotary.hpp, attention.hpp
// and attention_grad.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "gpu/work/weights.hpp"

namespace rondo::work {

/// Sets `out` to the weights, in a float dtype.
struct Widen {
  Weights weights{};
  DType dtype = DType::f32;
  std::byte* out = nullptr;

  bool operator==(const Widen&) const = default;
};

/// The products of a few rows with each row of the weights, plus a bias if that is not null.
struct Linear {
  static constexpr int most_rows = 8;

  Weights weights{};
  /// Of all but the weights.
  DType dtype = DType::f32;
  int rows = 0;
  const std::byte* in = nullptr;
  const std::byte* bias = nullptr;
  std::byte* out = nullptr;

  bool operator==(const Linear&) const = default;
};

/// Turns the first `pairs` pairs of each row by their angles, and copies the rest.
struct Rotary {
  DType dtype = DType::f32;
  bool is_interleaved = false;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t pairs = 0;
  /// Row r has the angles of row `r / repeats % angle_rows`.
  std::int64_t repeats = 1;
  std::int64_t angle_rows = 1;
  const std::byte* in = nullptr;
  const std::byte* cos = nullptr;
  const std::byte* sin = nullptr;
  std::byte* out = nullptr;

  bool operator==(const Rotary&) const = default;
};

/// As the op of that name. No extent but `keys` and `depth` is 0.
struct Attention {
  /// A query and its result must fit in a block's shared memory.
  static constexpr std::int64_t most_depth = 4096;

  struct Range {
    std::int64_t first;
    std::int64_t end;
  };

  /// Of the queries and the result, and of the keys and the values.
  DType dtype = DType::f32;
  DType key_dtype = DType::f32;
  std::int64_t batch = 0;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t depth = 0;
  std::int64_t value_depth = 0;
  bool is_causal = false;
  float scale = 1;
  float softcap = 0;
  const std::byte* q = nullptr;
  const std::byte* k = nullptr;
  const std::byte* v = nullptr;
  std::byte* out = nullptr;
  /// One for each query of the batch, or null.
  const Range* ranges = nullptr;
  /// Null, or of bool or `dtype`, with strides for the batch, the head, the query and the key.
  const std::byte* mask = nullptr;
  bool mask_is_bool = false;
  std::array<std::int64_t, 4> mask_strides{};

  /// The keys that a query may see, before the mask. It is empty if `end` is not past `first`.
  [[nodiscard]] constexpr Range range_of(std::int64_t item, std::int64_t query) const {
    Range range = ranges != nullptr ? ranges[item * queries + query] : Range{0, keys};
    const std::int64_t most = is_causal && query < keys ? query + 1 : keys;
    if (range.first < 0) range.first = 0;
    if (range.end > most) range.end = most;
    return range.first < range.end ? range : Range{0, 0};
  }

  /// The place in the mask of a query's first key.
  [[nodiscard]] constexpr std::int64_t mask_row(std::int64_t item, std::int64_t head,
                                                std::int64_t query) const {
    return item * mask_strides[0] + head * mask_strides[1] + query * mask_strides[2];
  }

  bool operator==(const Attention&) const = default;
};

/// Adds the gradients of an attention to tensors that have the shapes of its inputs.
struct AttentionGrad {
  /// A card takes them one at a time. `queries` comes first, since it sets the statistics.
  enum class Stage : std::uint8_t { queries, keys_and_values, mask };

  /// What one head of one query needs from all its keys, to give any one key's gradient.
  struct Statistics {
    float greatest;
    /// The sum of the exponentials of the scores, less `greatest`.
    float total;
    /// The mean gradient by the shares, weighted by them.
    float mean;
  };

  /// The forward pass's dtype is f32, it has keys, and its `out` is null.
  Attention forward;
  /// By the attention's result.
  const float* gradient = nullptr;
  float* by_queries = nullptr;
  float* by_keys = nullptr;
  float* by_values = nullptr;
  /// Null, or of `mask_count` elements.
  float* by_mask = nullptr;
  std::int64_t mask_count = 0;
  /// `stage` and `statistics` are for a card alone.
  Stage stage = Stage::queries;
  Statistics* statistics = nullptr;

  bool operator==(const AttentionGrad&) const = default;
};

}  // namespace rondo::work
