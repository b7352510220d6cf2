// A box of a tensor's elements: along each axis, some indices from a start on.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "rondo/tensor.hpp"

namespace rondo {

struct Box {
  std::vector<std::int64_t> starts;
  Shape shape;
};

/// For shapes that are known.
bool lies_within(std::span<const std::int64_t> starts, const Shape& box,
                 const Shape& whole) noexcept;

/// For boxes of one tensor. It may have no elements.
Box intersection(const Box& one, const Box& other);

/// Each tensor has the elements of its box, in the host's memory. It copies those that are in both.
void copy_common(const Tensor& from, const Box& from_box, Tensor& to, const Box& to_box);

}  // namespace rondo
