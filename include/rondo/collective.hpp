// The choices that a collective offers.
#pragma once

#include <cstdint>

namespace rondo {

enum class Reduce : std::uint8_t { sum, prod, min, max, mean };

enum class AlgorithmChoice : std::uint8_t { automatic, ring, direct };

}  // namespace rondo
