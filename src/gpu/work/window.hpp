// A window that slides over a picture, as in a convolution or a pooling.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace rondo::work {

/// Along one axis, tap `t` of the window at place `p` reads the picture at `source(p, t)`.
struct WindowAxis {
  /// The taps from `first` up to but not including `end`.
  struct Taps {
    std::int64_t first;
    std::int64_t end;
  };

  [[nodiscard]] constexpr std::int64_t source(std::int64_t place, std::int64_t tap) const {
    return place * stride + tap * dilation - pad_before;
  }
  /// The place at which that tap reads that element of the picture, or -1 if there is none.
  [[nodiscard]] constexpr std::int64_t reader(std::int64_t element, std::int64_t tap) const {
    const std::int64_t distance = element - source(0, tap);
    const bool is_read = distance >= 0 && distance % stride == 0 && distance / stride < places;
    return is_read ? distance / stride : -1;
  }
  /// The taps that fall on the picture, or with `with_padding` on its padding too.
  [[nodiscard]] constexpr Taps taps_inside(std::int64_t place, bool with_padding) const {
    const auto taps_before = [&](std::int64_t bound) {
      const std::int64_t distance = std::max<std::int64_t>(bound - source(place, 0), 0);
      return std::min((distance + dilation - 1) / dilation, taps);
    };
    if (with_padding) return {0, taps_before(extent + pad_after)};
    return {taps_before(0), taps_before(extent)};
  }

  bool operator==(const WindowAxis&) const = default;

  std::int64_t extent = 1;
  std::int64_t places = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;
};

/// A picture of fewer axes has the last ones. Elements, places and taps all count row-major.
struct Window {
  static constexpr std::size_t rank = 3;
  using Point = std::array<std::int64_t, rank>;

  [[nodiscard]] constexpr std::int64_t elements() const {
    return axes[0].extent * axes[1].extent * axes[2].extent;
  }
  [[nodiscard]] constexpr std::int64_t places() const {
    return axes[0].places * axes[1].places * axes[2].places;
  }
  [[nodiscard]] constexpr std::int64_t taps() const {
    return axes[0].taps * axes[1].taps * axes[2].taps;
  }

  [[nodiscard]] constexpr Point element_at(std::int64_t index) const {
    return point_at(index, axes[1].extent, axes[2].extent);
  }
  [[nodiscard]] constexpr Point place_at(std::int64_t index) const {
    return point_at(index, axes[1].places, axes[2].places);
  }
  [[nodiscard]] constexpr Point tap_at(std::int64_t index) const {
    return point_at(index, axes[1].taps, axes[2].taps);
  }

  /// The element that a tap reads at a place, or -1 in the padding.
  [[nodiscard]] constexpr std::int64_t source(const Point& place, const Point& tap) const {
    std::int64_t element = 0;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::int64_t along = axes[axis].source(place[axis], tap[axis]);
      if (along < 0 || along >= axes[axis].extent) return -1;
      element = element * axes[axis].extent + along;
    }
    return element;
  }

  /// What an average is divided by. A window that lies wholly in the padding counts as one tap.
  [[nodiscard]] constexpr std::int64_t divisor(const Point& place, bool with_padding) const {
    std::int64_t count = 1;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const WindowAxis::Taps inside = axes[axis].taps_inside(place[axis], with_padding);
      count *= inside.end - inside.first;
    }
    return count > 0 ? count : 1;
  }

  /// An element's index if the first axis varied fastest.
  [[nodiscard]] constexpr std::int64_t column_major(std::int64_t element) const {
    const Point point = element_at(element);
    return point[0] + axes[0].extent * (point[1] + axes[1].extent * point[2]);
  }

  bool operator==(const Window&) const = default;

  std::array<WindowAxis, rank> axes{};

 private:
  static constexpr Point point_at(std::int64_t index, std::int64_t rows, std::int64_t columns) {
    return {index / columns / rows, index / columns % rows, index % columns};
  }
};

}  // namespace rondo::work
