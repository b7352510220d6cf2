// The vector loops of convolutions and poolings, for the best instruction set of this machine.
#pragma once

#include <cstdint>

#include "ops/image/unfolding.hpp"

namespace rondo::ops {

/// The rows are those of an `Unfolding`.
template <class T>
struct ImageLoops {
  static ImageLoops best();

  /// Makes the rows of `count` planes that follow one another.
  void (*unfold)(const Unfolding&, const T* planes, std::int64_t count, T padding, T* rows);
  /// The adjoint: adds the rows to the elements that they stand for.
  void (*overlap_add)(const Unfolding&, const T* rows, std::int64_t count, T* planes);
  /// For each place, the sum of one plane's rows, over `divisors`.
  void (*average)(const Unfolding&, const T* rows, const T* divisors, T* out);
  /// For each place, the first greatest of one plane's rows, and the row of that tap: -1 where
  /// none is above minus infinity. A NaN is the greatest.
  void (*maximum)(const Unfolding&, const T* rows, T* out, T* taps);
  /// The maximum of each square of 2 by 2, in `count` planes. The window `is_halving`.
  void (*square_maxima)(const work::Window&, const T* planes, std::int64_t count, T* out);
  /// The gradient of `square_maxima`: zeros, with `terms` where the planes have their maxima.
  void (*spread_squares)(const work::Window&, const T* planes, const T* terms, std::int64_t count,
                         T* out);
  /// Sets `out` to the dot products of `filter` with 1 to `most_dots` columns, each `depth` long.
  void (*dots)(const T* filter, const T* columns, std::int64_t count, std::int64_t depth, T* out);

  static constexpr int most_dots = 4;
};

template <>
ImageLoops<float> ImageLoops<float>::best();
template <>
ImageLoops<double> ImageLoops<double>::best();

/// The transforms of Winograd's F(2x2, 3x3), on rows of `count` squares: a multiple of 16. Each
/// `stride` is that from one of the 16 rows of transformed squares to the next.
struct WinogradLoops {
  static WinogradLoops best();

  /// From the rows of a 2 by 4 window, which hold each square's upper half. Its lower half is the
  /// upper one of the square that comes `across` later.
  void (*transform_input)(const float* rows, std::int64_t row_stride, std::int64_t across,
                          std::int64_t count, float* out, std::int64_t stride);
  /// Gives the squares' upper pixels side by side, and then their lower ones.
  void (*transform_output)(const float* rows, std::int64_t stride, std::int64_t count, float bias,
                           float* out);
};

}  // namespace rondo::ops
