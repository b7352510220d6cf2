// Comparing tensors that are in the host's memory.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "rondo/tensor.hpp"

namespace rondo {

/// Equal in type and in every bit.
inline bool same_bits(const Tensor& left, const Tensor& right) noexcept {
  return left.type() == right.type() && (left.bytes() == 0 || left.data() == right.data() ||
                                         std::memcmp(left.data(), right.data(), left.bytes()) == 0);
}

inline bool all_same_bits(std::span<const Tensor> tensors) noexcept {
  return std::ranges::all_of(tensors,
                             [&](const Tensor& each) { return same_bits(each, tensors[0]); });
}

}  // namespace rondo
