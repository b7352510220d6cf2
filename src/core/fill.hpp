// Setting every element of a tensor to one value, whatever the dtype.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rondo/tensor.hpp"

namespace rondo {

/// Writes the one element of `scalar` to the `count` places from `out` on.
void fill(const Tensor& scalar, std::byte* out, std::int64_t count);

}  // namespace rondo
