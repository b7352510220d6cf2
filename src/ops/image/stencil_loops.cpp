#include "ops/image/stencil_loops.hpp"

#include <algorithm>
#include <array>
#include <iterator>

// Scalable vectors cannot be the elements of an array. Machines that have them use another target.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/image/stencil_loops.cpp"
#include <hwy/foreach_target.h>
// This header must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "op/vector/partial.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::ops::HWY_NAMESPACE {
namespace {

template <std::size_t Count>
using Vectors = std::array<Vector<float>, Count>;

// Four filters by three vectors of terms, with those terms and a factor, fill AVX2's 16 registers.
constexpr int most_filters = 4;

// `Rows` rows share each weight, and the filters share each term. Where the rows or the columns do
// not come out even, some are made twice.
template <int Filters, int Rows = (Filters == most_filters ? 3 : 4)>
HWY_NOINLINE void apply_filters(const Stencil& stencil, const float* in, const float* weights,
                                const float* bias, float* maps, std::int64_t map_stride) {
  const Tag<float> tag;
  const std::int64_t* const offsets = stencil.offsets.data();
  const std::int64_t depth = std::ssize(stencil.offsets);
  const std::int64_t columns = stencil.columns;
  const std::int64_t width = std::min(columns, lanes<float>);
  for (std::int64_t top = 0; top < stencil.rows; top += Rows) {
    std::array<std::int64_t, Rows> rows;
    for (int row = 0; row < Rows; ++row) rows[row] = std::min(top + row, stencil.rows - 1);
    for (std::int64_t done = 0; done < columns; done += width) {
      const std::int64_t at = std::min(done, columns - width);
      std::array<Vectors<Rows>, Filters> sums;
#pragma GCC unroll 16
      for (int sum = 0; sum < Filters * Rows; ++sum)
        sums[sum / Rows][sum % Rows] = hn::Set(tag, bias != nullptr ? bias[sum / Rows] : 0.F);
#pragma GCC unroll 1
      for (std::int64_t tap = 0; tap < depth; ++tap) {
        Vectors<Rows> terms;
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row)
          terms[row] = hn::LoadU(tag, in + rows[row] * stencil.pitch + at + offsets[tap]);
#pragma GCC unroll 4
        for (int filter = 0; filter < Filters; ++filter) {
          const Vector<float> weight = hn::Set(tag, weights[filter * depth + tap]);
#pragma GCC unroll 4
          for (int row = 0; row < Rows; ++row)
            sums[filter][row] = hn::MulAdd(weight, terms[row], sums[filter][row]);
        }
      }
#pragma GCC unroll 16
      for (int sum = 0; sum < Filters * Rows; ++sum) {
        store_first(width, sums[sum / Rows][sum % Rows],
                    maps + sum / Rows * map_stride + rows[sum % Rows] * columns + at);
      }
    }
  }
}

template <int Filters = most_filters>
void apply_stencil(const Stencil& stencil, const float* in, const float* weights, const float* bias,
                   std::int64_t filters, float* maps, std::int64_t map_stride) {
  for (; filters >= Filters; filters -= Filters) {
    apply_filters<Filters>(stencil, in, weights, bias, maps, map_stride);
    weights += Filters * std::ssize(stencil.offsets);
    if (bias != nullptr) bias += Filters;
    if (filters > Filters) maps += Filters * map_stride;
  }
  if constexpr (Filters > 1)
    apply_stencil<Filters / 2>(stencil, in, weights, bias, filters, maps, map_stride);
}

// The terms are masked because an infinite one, times a zero of the padding, would make a NaN.
template <int Filters>
HWY_NOINLINE void correlate_filters(const Stencil& stencil, const float* in,
                                    const PitchedMaps& maps, std::int64_t first, float* totals) {
  constexpr int taps = 3;
  const Tag<float> tag;
  const std::int64_t depth = std::ssize(stencil.offsets);
  const std::int64_t length = maps.length;
  const float* const factors = maps.data + first * length;
  for (std::int64_t done = 0; done < depth; done += taps) {
    std::array<const float*, taps> from;
    for (int tap = 0; tap < taps; ++tap)
      from[tap] = in + stencil.offsets[std::min(done + tap, depth - 1)];
    std::array<Vectors<Filters>, taps> sums;
#pragma GCC unroll 16
    for (int sum = 0; sum < taps * Filters; ++sum)
      sums[sum / Filters][sum % Filters] = hn::Zero(tag);
#pragma GCC unroll 1
    for (std::int64_t at = 0; at < length; at += lanes<float>) {
      const Vector<float> mask = hn::BitCast(tag, hn::LoadU(Tag<std::uint32_t>(), maps.mask + at));
      Vectors<taps> terms;
#pragma GCC unroll 4
      for (int tap = 0; tap < taps; ++tap)
        terms[tap] = hn::And(mask, hn::LoadU(tag, from[tap] + at));
#pragma GCC unroll 4
      for (int filter = 0; filter < Filters; ++filter) {
        const Vector<float> factor = hn::LoadU(tag, factors + filter * length + at);
#pragma GCC unroll 4
        for (int tap = 0; tap < taps; ++tap)
          sums[tap][filter] = hn::MulAdd(factor, terms[tap], sums[tap][filter]);
      }
    }
#pragma GCC unroll 16
    for (int sum = 0; sum < taps * Filters; ++sum) {
      if (done + sum / Filters >= depth) continue;
      totals[(done + sum / Filters) * maps.count + first + sum % Filters] +=
          hn::GetLane(hn::SumOfLanes(tag, sums[sum / Filters][sum % Filters]));
    }
  }
}

void correlate_stencil(const Stencil& stencil, const float* in, const PitchedMaps& maps,
                       float* sums) {
  std::int64_t first = 0;
  for (; first + most_filters <= maps.count; first += most_filters)
    correlate_filters<most_filters>(stencil, in, maps, first, sums);
  for (; first < maps.count; ++first) correlate_filters<1>(stencil, in, maps, first, sums);
}

StencilLoops stencil_loops() { return {apply_stencil<>, correlate_stencil}; }

}  // namespace
}  // namespace rondo::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo::ops {

HWY_EXPORT(stencil_loops);

StencilLoops StencilLoops::best() { return HWY_DYNAMIC_DISPATCH(stencil_loops)(); }

}  // namespace rondo::ops
#endif
