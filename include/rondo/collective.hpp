// The choices that a collective offers.
#pragma once

#include <cstdint>

namespace rondo {

/// `bit_and`, `bit_or` and `bit_xor` are for integers and bools. The sum of bools is "or", and
/// their product "and".
enum class Reduce : std::uint8_t { sum, prod, min, max, mean, bit_and, bit_or, bit_xor };

enum class AlgorithmChoice : std::uint8_t { automatic, ring, direct };

}  // namespace rondo
