#pragma once

#include <algorithm>

#include "rondo/tensor.hpp"

namespace rondo::test {

/// Equal in type and in every bit.
inline bool same_bits(const Tensor& left, const Tensor& right) {
  return left.type() == right.type() &&
         std::equal(left.data(), left.data() + left.bytes(), right.data());
}

}  // namespace rondo::test
