// Finding the elements of several strided operands from one running index.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "rondo/shape.hpp"

namespace rondo::work {

template <std::size_t Operands>
struct Walk {
  using Offsets = std::array<std::int64_t, Operands>;
  struct Axis {
    std::int64_t extent = 1;
    Offsets strides{};

    bool operator==(const Axis&) const = default;
  };

  /// Adds an axis around the others. It is merged into the last where every operand allows that.
  constexpr void push_outer(const Axis& axis) {
    if (axis.extent == 1) return;
    bool continues = rank > 0;
    for (std::size_t operand = 0; continues && operand < Operands; ++operand) {
      continues = axis.strides[operand] == axes[rank - 1].strides[operand] * axes[rank - 1].extent;
    }
    if (continues) {
      axes[rank - 1].extent *= axis.extent;
    } else {
      axes[rank++] = axis;
    }
  }

  /// The walk over a result of `shape`, for dense operands that broadcast to it. `dense` is the
  /// stride of each one's last axis.
  static Walk broadcasting(const Shape& shape, const std::array<const Shape*, Operands>& operands,
                           Offsets dense) {
    Walk walk;
    for (std::size_t back = 1; back <= shape.rank(); ++back) {
      Axis axis{shape[shape.rank() - back]};
      for (std::size_t operand = 0; operand < Operands; ++operand) {
        const Shape& own = *operands[operand];
        if (back > own.rank() || own[own.rank() - back] == 1) continue;
        axis.strides[operand] = dense[operand];
        dense[operand] *= axis.extent;
      }
      walk.push_outer(axis);
    }
    return walk;
  }

  /// Of place `index` among the axes from `first` on.
  [[nodiscard]] constexpr Offsets offsets(std::int64_t index, std::size_t first = 0) const {
    Offsets sums{};
    for (std::size_t axis = first; axis < rank; ++axis) {
      // Division is costly on a card, and the outermost axis needs none.
      const std::int64_t rest = axis + 1 < rank ? index / axes[axis].extent : 0;
      const std::int64_t place = index - rest * axes[axis].extent;
      for (std::size_t operand = 0; operand < Operands; ++operand) {
        sums[operand] += place * axes[axis].strides[operand];
      }
      index = rest;
    }
    return sums;
  }

  std::size_t rank = 0;
  /// The innermost comes first. Those past `rank` have an extent of one.
  std::array<Axis, Shape::max_rank> axes{};

  bool operator==(const Walk&) const = default;
};

}  // namespace rondo::work
