// A hash of all that members must agree on.
#pragma once

#include <cstdint>

namespace rondo {

struct Signature;

/// Signatures that `check_agreement` tells apart have different ones, but for a chance of 2^-64.
[[nodiscard]] std::uint64_t fingerprint_of(const Signature& signature) noexcept;

}  // namespace rondo
