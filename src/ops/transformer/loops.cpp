#include "ops/transformer/loops.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "gpu/work/elements.hpp"
#include "ops/families.hpp"
#include "ops/product.hpp"

// Scalable vectors cannot be the elements of an array. Machines that have them use another target.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/transformer/loops.cpp"
#include <hwy/foreach_target.h>
// These headers must follow foreach_target.h, which includes this file once for each instruction
// set.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "op/vector/partial.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::ops::HWY_NAMESPACE {
namespace {

using Floats = Tag<float>;
using Words = hn::Rebind<std::int32_t, Floats>;
constexpr std::int64_t block = Weights::block;
constexpr std::int64_t half_block = block / 2;

template <class T>
HWY_INLINE auto load_words(const std::byte* from) {
  return hn::PromoteTo(Words(),
                       hn::LoadU(hn::Rebind<T, Floats>(), reinterpret_cast<const T*>(from)));
}

template <class T>
constexpr bool is_code = std::is_integral_v<T>;
template <class T>
constexpr std::int64_t block_bytes =
    std::is_same_v<T, std::uint8_t> ? half_block : block * std::int64_t{sizeof(T)};

template <class T>
HWY_INLINE Vector<float> load_floats(const std::byte* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(Floats(), reinterpret_cast<const float*>(from));
  } else if constexpr (std::is_same_v<T, BF16>) {
    return hn::BitCast(Floats(), hn::ShiftLeft<16>(load_words<std::uint16_t>(from)));
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return hn::ConvertTo(Floats(), load_words<std::int8_t>(from));
  } else if constexpr (HWY_TARGET <= HWY_AVX2) {
    using Halves = hn::Rebind<hwy::float16_t, Floats>;
    return hn::PromoteTo(Floats(),
                         hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(from)));
  } else {
    // Highway's conversion is wrong for infinities where there is no instruction for it.
    std::array<float, lanes<float>> wide;
    for (std::int64_t at = 0; at < lanes<float>; ++at)
      wide[at] = work::widened(reinterpret_cast<const F16*>(from)[at]);
    return hn::LoadU(Floats(), wide.data());
  }
}

// The vectors at one place in the two halves of a block.
struct Pair {
  Vector<float> low;
  Vector<float> high;
};

template <class T>
HWY_INLINE Pair load_pair(const std::byte* from, std::int64_t at, Vector<float> scale) {
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    const auto codes = load_words<std::uint8_t>(from + at);
    const auto low = hn::And(codes, hn::Set(Words(), 15));
    const auto high = hn::ShiftRight<4>(codes);
    if constexpr (lanes<float> == 16) {
      const Vector<float> levels = hn::Mul(hn::Iota(Floats(), -8), scale);
      return {hn::TableLookupLanes(levels, hn::IndicesFromVec(Floats(), low)),
              hn::TableLookupLanes(levels, hn::IndicesFromVec(Floats(), high))};
    } else {
      const auto level = [&](auto code) HWY_ATTR {
        return hn::Mul(hn::ConvertTo(Floats(), hn::Sub(code, hn::Set(Words(), 8))), scale);
      };
      return {level(low), level(high)};
    }
  } else {
    const Pair pair{load_floats<T>(from + at * sizeof(T)),
                    load_floats<T>(from + (at + half_block) * sizeof(T))};
    return is_code<T> ? Pair{hn::Mul(pair.low, scale), hn::Mul(pair.high, scale)} : pair;
  }
}

template <class T>
HWY_INLINE void widen_floats(const std::byte* from, std::int64_t count, float* to) {
  std::int64_t at = 0;
  for (; at + lanes<float> <= count; at += lanes<float>)
    hn::StoreU(load_floats<T>(from + at * sizeof(T)), Floats(), to + at);
  for (; at < count; ++at) to[at] = work::widened(reinterpret_cast<const T*>(from)[at]);
}

// Memory answers too slowly for the processor's own guesses, where rows are short or lie apart.
template <class T>
std::int64_t prefetch_distance(const Weights& weights, std::int64_t rows_at_once) {
  constexpr std::int64_t bytes_ahead = 4096;
  const std::int64_t bytes = std::max(weights.depth / block, std::int64_t{1}) * block_bytes<T>;
  return block_count(bytes_ahead, bytes * rows_at_once) * rows_at_once * weights.row_stride;
}

HWY_INLINE void prefetch(const std::byte* from, std::int64_t distance, std::int64_t bytes) {
  // The address may lie past the weights, where a pointer may not.
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(from) + distance;
  for (std::int64_t at = 0; at < bytes; at += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    hwy::Prefetch(reinterpret_cast<const char*>(address + at));
  }
}

template <class T>
void widen_rows(const Weights& weights, float* out) {
  const std::int64_t blocks = weights.depth / block;
  const std::int64_t ahead = prefetch_distance<T>(weights, 1);
  std::array<float, 256> scales;
  constexpr std::int64_t most = scales.size();
  for (std::int64_t row = 0; row < weights.rows; ++row) {
    const Weights one = weights.from_row(row, 1);
    const std::byte* from = one.data;
    for (std::int64_t index = 0; index < blocks; ++index, from += block_bytes<T>, out += block) {
      if (is_code<T> && index % most == 0)
        widen_floats<F16>(one.scales + 2 * index, std::min(most, blocks - index), scales.data());
      prefetch(from, ahead, block_bytes<T>);
      const Vector<float> scale = hn::Set(Floats(), is_code<T> ? scales[index % most] : 1);
      for (std::int64_t at = 0; at < half_block; at += lanes<float>) {
        const Pair pair = load_pair<T>(from, at, scale);
        hn::StoreU(pair.low, Floats(), out + at);
        hn::StoreU(pair.high, Floats(), out + half_block + at);
      }
    }
    if constexpr (!is_code<T>) {
      widen_floats<T>(from, weights.depth % block, out);
      out += weights.depth % block;
    }
  }
}

// The rows of the weights that are read side by side.
constexpr int columns_at_once = 4;
using Sums = std::array<Vector<float>, columns_at_once>;

HWY_INLINE std::array<float, columns_at_once> totals_of(const Sums& sums) {
  std::array<float, columns_at_once> totals;
#if HWY_TARGET == HWY_SCALAR
  for (int column = 0; column < columns_at_once; ++column)
    totals[column] = hn::GetLane(sums[column]);
#else
  const auto halved = [](Vector<float> first, Vector<float> second) HWY_ATTR {
    return hn::Add(hn::ConcatEven(Floats(), second, first), hn::ConcatOdd(Floats(), second, first));
  };
  Vector<float> all = halved(halved(sums[0], sums[1]), halved(sums[2], sums[3]));
  for (std::int64_t left = lanes<float>; left > columns_at_once; left /= 2) all = halved(all, all);
  std::array<float, lanes<float>> each;
  hn::StoreU(all, Floats(), each.data());
  std::memcpy(totals.data(), each.data(), sizeof(totals));
#endif
  return totals;
}

// `scales` are those of all the weights, widened. Missing columns repeat the last one.
template <class T, int Rows>
HWY_NOINLINE void dot_rows(const float* in, const Weights& weights, const float* scales, float* out,
                           std::int64_t out_stride) {
  const std::int64_t depth = weights.depth;
  const std::int64_t blocks = depth / block;
  const std::int64_t ahead = prefetch_distance<T>(weights, columns_at_once);
  for (std::int64_t first = 0; first < weights.rows; first += columns_at_once) {
    std::array<const std::byte*, columns_at_once> lines;
    std::array<const float*, columns_at_once> line_scales;
    for (int column = 0; column < columns_at_once; ++column) {
      const std::int64_t line = std::min(first + column, weights.rows - 1);
      lines[column] = weights.data + line * weights.row_stride;
      line_scales[column] = is_code<T> ? scales + line * blocks : nullptr;
    }
    std::array<Sums, Rows> sums;
    for (Sums& row : sums) row.fill(hn::Zero(Floats()));
    for (std::int64_t index = 0; index < blocks; ++index) {
#pragma GCC unroll 4
      for (int column = 0; column < columns_at_once; ++column) {
        const std::byte* const from = lines[column] + index * block_bytes<T>;
        prefetch(from, ahead, block_bytes<T>);
        const Vector<float> scale = hn::Set(Floats(), is_code<T> ? line_scales[column][index] : 1);
        for (std::int64_t at = 0; at < half_block; at += lanes<float>) {
          const Pair pair = load_pair<T>(from, at, scale);
#pragma GCC unroll 4
          for (int row = 0; row < Rows; ++row) {
            const float* const factors = in + row * depth + index * block + at;
            Vector<float>& sum = sums[row][column];
            sum = hn::MulAdd(pair.low, hn::LoadU(Floats(), factors), sum);
            sum = hn::MulAdd(pair.high, hn::LoadU(Floats(), factors + half_block), sum);
          }
        }
      }
    }
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      const auto totals = totals_of(sums[row]);
      float* const to = out + row * out_stride + first;
      if (first + columns_at_once <= weights.rows) {
        std::memcpy(to, totals.data(), sizeof(totals));
      } else {
        std::copy_n(totals.begin(), weights.rows - first, to);
      }
    }
  }
}

// What is left of the depth after its whole blocks.
template <class T>
void add_tails(const float* in, std::int64_t rows, const Weights& weights, float* out,
               std::int64_t out_stride) {
  const std::int64_t count = weights.depth % block;
  const std::int64_t first = weights.depth - count;
  std::array<float, block> tail;
  for (std::int64_t column = 0; count > 0 && column < weights.rows; ++column) {
    widen_floats<T>(weights.from_row(column, 1).data + first * sizeof(T), count, tail.data());
    for (std::int64_t row = 0; row < rows; ++row) {
      float sum = 0;
      for (std::int64_t at = 0; at < count; ++at)
        sum += in[row * weights.depth + first + at] * tail[at];
      out[row * out_stride + column] += sum;
    }
  }
}

template <class T>
void dot_all(const float* in, std::int64_t rows, const Weights& weights, float* out,
             std::int64_t out_stride, float* scales) {
  if constexpr (is_code<T>) {
    const std::int64_t count = weights.rows * (weights.depth / block);
    // The next call is likely to take the rows that follow.
    prefetch(weights.scales, 2 * count, 2 * count);
    widen_floats<F16>(weights.scales, count, scales);
  }
  // As many as the registers hold.
  constexpr int most = HWY_TARGET <= HWY_AVX3 ? 4 : HWY_TARGET == HWY_AVX2 ? 2 : 1;
  constexpr std::array kernels{dot_rows<T, 1>, dot_rows<T, std::min(most, 2)>,
                               dot_rows<T, std::min(most, 3)>, dot_rows<T, most>};
  for (std::int64_t row = 0; row < rows; row += most) {
    kernels[std::min<std::int64_t>(rows - row, most) - 1](in + row * weights.depth, weights, scales,
                                                          out + row * out_stride, out_stride);
  }
  if constexpr (!is_code<T>) add_tails<T>(in, rows, weights, out, out_stride);
}

template <class Body>
void with_stored_type(DType dtype, const Body& body) {
  if (dtype == DType::f32) return body(float{});
  if (dtype == DType::f16) return body(F16{});
  if (dtype == DType::bf16) return body(BF16{});
  if (dtype == DType::i8) return body(std::int8_t{});
  body(std::uint8_t{});
}

void widen_on_target(const Weights& weights, float* out) {
  with_stored_type(weights.dtype, [&]<class T>(T) { widen_rows<T>(weights, out); });
}

void dot_on_target(const float* in, std::int64_t rows, const Weights& weights, float* out,
                   std::int64_t out_stride, float* scratch) {
  with_stored_type(weights.dtype,
                   [&]<class T>(T) { dot_all<T>(in, rows, weights, out, out_stride, scratch); });
}

// The element of the greatest magnitude, or NaN unless all are finite.
HWY_INLINE float extreme_of_block(const float* in) {
  Vector<float> most = hn::LoadU(Floats(), in);
  Vector<float> least = most;
  Vector<float> spoilt = hn::Zero(Floats());
  for (std::int64_t at = 0; at < block; at += lanes<float>) {
    const Vector<float> values = hn::LoadU(Floats(), in + at);
    most = hn::Max(most, values);
    least = hn::Min(least, values);
    spoilt = hn::Add(spoilt, hn::Sub(values, values));
  }
  const float high = hn::GetLane(hn::MaxOfLanes(Floats(), most));
  const float low = hn::GetLane(hn::MinOfLanes(Floats(), least));
  return (high > -low ? high : low) + hn::GetLane(hn::SumOfLanes(Floats(), spoilt));
}

void quantize_on_target(const float* in, std::int64_t blocks, DType dtype, std::byte* codes,
                        F16* scales) {
  const int offset = dtype == DType::i8 ? 128 : 8;
  const auto shift = static_cast<float>(offset);
  for (std::int64_t index = 0; index < blocks; ++index, in += block) {
    scales[index] = F16(extreme_of_block(in) / -shift);
    const auto scale = static_cast<float>(scales[index]);
    const Vector<float> divisor = hn::Set(Floats(), scale == 0 ? 1 : scale);
    std::array<std::int32_t, block> levels;
    for (std::int64_t at = 0; at < block; at += lanes<float>) {
      const Vector<float> level =
          hn::Add(hn::Div(hn::LoadU(Floats(), in + at), divisor), hn::Set(Floats(), shift + 0.5F));
      const Vector<float> held =
          hn::Min(hn::IfThenElseZero(hn::Gt(level, hn::Zero(Floats())), level),
                  hn::Set(Floats(), 2 * shift - 1));
      hn::StoreU(hn::ConvertTo(Words(), held), Words(), levels.data() + at);
    }
    if (dtype == DType::i8) {
      for (const std::int32_t level : levels) *codes++ = static_cast<std::byte>(level - offset);
    } else {
      for (std::int64_t at = 0; at < half_block; ++at)
        *codes++ = static_cast<std::byte>(levels[at] | levels[half_block + at] << 4);
    }
  }
}

float exponentiate_on_target(float* scores, std::int64_t count, float& greatest) {
  const std::int64_t whole = count - count % lanes<float>;
  Vector<float> most = hn::Set(Floats(), greatest);
  for (std::int64_t at = 0; at < whole; at += lanes<float>) {
    const Vector<float> values = hn::LoadU(Floats(), scores + at);
    most = hn::IfThenElse(hn::Gt(values, most), values, most);
  }
  float top = hn::GetLane(hn::MaxOfLanes(Floats(), most));
  for (std::int64_t at = whole; at < count; ++at) top = std::max(top, scores[at]);
  greatest = top;
  for (std::int64_t at = 0; at < count; ++at) scores[at] -= top;
  auto* const bytes = reinterpret_cast<std::byte*>(scores);
  exp_loop(DType::f32)(bytes, bytes, count);

  Vector<float> sums = hn::Zero(Floats());
  for (std::int64_t at = 0; at < whole; at += lanes<float>)
    sums = hn::Add(sums, hn::LoadU(Floats(), scores + at));
  float sum = hn::GetLane(hn::SumOfLanes(Floats(), sums));
  for (std::int64_t at = whole; at < count; ++at) sum += scores[at];
  return sum;
}

void softmax_gradient_on_target(float* weights, float total, float* slopes, std::int64_t count) {
  const Vector<float> factor = hn::Set(Floats(), total == 0 ? 0 : 1 / total);
  Vector<float> sums = hn::Zero(Floats());
  for (std::int64_t at = 0; at < count; at += lanes<float>) {
    const std::int64_t length = std::min(lanes<float>, count - at);
    const Vector<float> shares = hn::Mul(load_first(length, weights + at), factor);
    sums = hn::MulAdd(shares, load_first(length, slopes + at), sums);
    store_first(length, shares, weights + at);
  }
  const Vector<float> mean = hn::SumOfLanes(Floats(), sums);
  for (std::int64_t at = 0; at < count; at += lanes<float>) {
    const std::int64_t length = std::min(lanes<float>, count - at);
    const Vector<float> excess = hn::Sub(load_first(length, slopes + at), mean);
    store_first(length, hn::Mul(load_first(length, weights + at), excess), slopes + at);
  }
}

}  // namespace
}  // namespace rondo::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo::ops {
namespace {

// Past this, it pays to widen the weights and lay them out for a matrix product.
constexpr std::int64_t most_dotted_rows = 32;

}  // namespace

HWY_EXPORT(widen_on_target);
HWY_EXPORT(dot_on_target);
HWY_EXPORT(quantize_on_target);
HWY_EXPORT(exponentiate_on_target);
HWY_EXPORT(softmax_gradient_on_target);

void widen_weights(const Weights& weights, float* out) {
  HWY_DYNAMIC_DISPATCH(widen_on_target)(weights, out);
}

std::int64_t scratch_to_multiply(std::int64_t rows, const Weights& weights) noexcept {
  const std::int64_t count = weights.rows * weights.depth;
  if (rows > most_dotted_rows) return weights.dtype == DType::f32 ? 0 : count;
  return is_float(weights.dtype) ? 0 : count / Weights::block;
}

void multiply_by_weights(const float* in, std::int64_t rows, const Weights& weights, float* out,
                         std::int64_t out_stride, float* scratch) {
  const std::int64_t depth = weights.depth;
  if (rows <= most_dotted_rows || weights.rows == 1 || depth == 0)
    return HWY_DYNAMIC_DISPATCH(dot_on_target)(in, rows, weights, out, out_stride, scratch);
  Matrix right{weights.data, 1, weights.row_stride / std::int64_t{sizeof(float)}};
  if (weights.dtype != DType::f32) {
    widen_weights(weights, scratch);
    right = {reinterpret_cast<const std::byte*>(scratch), 1, depth};
  }
  multiply_tile({.rows = rows,
                 .columns = weights.rows,
                 .depth = depth,
                 .left = {reinterpret_cast<const std::byte*>(in), depth, 1},
                 .right = right,
                 .out = reinterpret_cast<std::byte*>(out),
                 .out_row_stride = out_stride},
                {{0, rows}, {0, weights.rows}}, [](Part) {});
}

void quantize_blocks(const float* in, std::int64_t blocks, DType dtype, std::byte* codes,
                     F16* scales) {
  HWY_DYNAMIC_DISPATCH(quantize_on_target)(in, blocks, dtype, codes, scales);
}

float exponentiate(float* scores, std::int64_t count, float& greatest) {
  return HWY_DYNAMIC_DISPATCH(exponentiate_on_target)(scores, count, greatest);
}

void softmax_gradient(float* weights, float total, float* slopes, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(softmax_gradient_on_target)(weights, total, slopes, count);
}

}  // namespace rondo::ops
#endif
