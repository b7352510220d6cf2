// The vector loops of direct convolutions, for the best instruction set of this machine.
#pragma once

#include <cstdint>
#include <vector>

namespace rondo::ops {

/// Element (row, column) of a map is a weighted sum of those that lie at the offsets from
/// `row * pitch + column`.
struct Stencil {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t pitch = 0;
  std::vector<std::int64_t> offsets{};
};

/// Maps whose rows are padded with zeros to a stencil's pitch.
struct PitchedMaps {
  const float* data = nullptr;
  std::int64_t count = 0;
  /// The elements of each: a multiple of 16.
  std::int64_t length = 0;
  /// A word for each element of a map: zero for padding, and otherwise all ones.
  const std::uint32_t* mask = nullptr;
};

struct StencilLoops {
  static StencilLoops best();

  /// Makes `filters` maps, `map_stride` apart, from weights [filters, offsets]. `bias` may be null.
  /// It may read up to a vector past the last term.
  void (*apply)(const Stencil&, const float* in, const float* weights, const float* bias,
                std::int64_t filters, float* maps, std::int64_t map_stride);
  /// Adds to `sums` [offsets, maps] the dot product of each map with what each offset reads. It
  /// reads `maps.length` elements from each offset on, and ignores those that meet padding.
  void (*correlate)(const Stencil&, const float* in, const PitchedMaps& maps, float* sums);
};

}  // namespace rondo::ops
