// Hashes of contents, by which processes and checkpoints tell that data differs. They are the same
// on every machine and in every release. They find accidents, and do not withstand an attacker.
#pragma once

#include <cstdint>

#include "rondo/tensor.hpp"

namespace rondo {

std::uint64_t digest_of(const TensorType& type) noexcept;
/// The digest of the tensor's type and elements.
std::uint64_t digest_of(const Tensor& tensor);

}  // namespace rondo
