// How one axis is resized: which elements each new one is made of, and with what weights.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "gpu/work/portable.hpp"

namespace rondo::work {

/// The first four filters take the nearest element.
enum class ResizeFilter : std::uint8_t {
  round_prefer_floor,
  round_prefer_ceil,
  floor,
  ceil,
  linear,
  cubic
};

/// New element `index` lies at `(index + offset) * multiplier / divisor + shift` among the old
/// ones. It is a weighted sum of `taps` neighbours, and a neighbour past an end is that end.
struct ResizeAxis {
  [[nodiscard]] RONDO_ANYWHERE double coordinate(std::int64_t index) const {
    double scaled = (static_cast<double>(index) + offset) * multiplier / divisor;
    if (has_f32_scale && std::abs(scaled) < 0x1p20) scaled = static_cast<float>(scaled);
    return scaled + shift;
  }

  [[nodiscard]] RONDO_ANYWHERE bool is_extrapolated(std::int64_t index) const {
    if (!extrapolates) return false;
    const double at = coordinate(index);
    return at < 0 || at > static_cast<double>(extent - 1);
  }

  /// The neighbour rises with `index`, or falls if `multiplier` is negative.
  [[nodiscard]] RONDO_ANYWHERE std::int64_t first_neighbour(std::int64_t index) const {
    const double at = std::clamp(coordinate(index), -0x1p60, 0x1p60);
    const double below = filter == ResizeFilter::round_prefer_floor  ? std::ceil(at - 0.5)
                         : filter == ResizeFilter::round_prefer_ceil ? std::floor(at + 0.5)
                         : filter == ResizeFilter::ceil              ? std::ceil(at)
                                                                     : std::floor(at);
    return static_cast<std::int64_t>(below) - (taps - 1) / 2;
  }

  [[nodiscard]] constexpr std::int64_t clamped(std::int64_t neighbour) const {
    return neighbour < 0 ? 0 : neighbour < extent ? neighbour : extent - 1;
  }

  /// Before the weights of an element are scaled to a sum of one.
  [[nodiscard]] RONDO_ANYWHERE double weight(double at, std::int64_t neighbour) const {
    if (filter < ResizeFilter::linear) return 1;
    if (excludes_outside && clamped(neighbour) != neighbour) return 0;
    const double gap = std::abs(static_cast<double>(neighbour) - at) * narrowing;
    if (filter == ResizeFilter::linear) return gap < 1 ? 1 - gap : 0;
    if (gap < 1) return ((cubic_a + 2) * gap - (cubic_a + 3)) * gap * gap + 1;
    return gap < 2 ? cubic_a * (gap - 1) * (gap - 2) * (gap - 2) : 0;
  }

  /// Calls `give(tap, weight)` for each tap. An extrapolated element has only zeros.
  template <class Give>
  RONDO_ANYWHERE void for_each_weight(std::int64_t index, const Give& give) const {
    const double at = coordinate(index);
    const std::int64_t first = first_neighbour(index);
    double total = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) total += weight(at, first + tap);
    const bool is_zero = total == 0 || is_extrapolated(index);
    for (std::int64_t tap = 0; tap < taps; ++tap)
      give(tap, is_zero ? 0 : weight(at, first + tap) / total);
  }

  bool operator==(const ResizeAxis&) const = default;

  std::int64_t extent = 1;
  std::int64_t new_extent = 1;
  double offset = 0;
  double multiplier = 1;
  double divisor = 1;
  double shift = 0;
  /// Then the quotient is rounded to f32, so that 3 / 0.6 is 5 and not just below it.
  bool has_f32_scale = false;
  bool extrapolates = false;
  bool excludes_outside = false;
  ResizeFilter filter = ResizeFilter::floor;
  std::int64_t taps = 1;
  /// Below 1 it widens the filter, against aliasing.
  double narrowing = 1;
  double cubic_a = 0;
};

}  // namespace rondo::work
