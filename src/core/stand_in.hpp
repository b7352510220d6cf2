// A tensor for where only the type matters, as for what another process is fed.
#pragma once

#include "rondo/tensor.hpp"

namespace rondo {

/// A stand-in takes no memory, and its elements must never be read.
inline Tensor stand_in(const TensorType& type) {
  static constexpr double never_read = 0;
  return Tensor::borrow(&never_read, type.dtype, type.shape);
}

}  // namespace rondo
