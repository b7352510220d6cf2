// How work on a card tells the host of bad data: the first element at fault, and its value.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rondo::work {

/// The word lies in pinned memory, which the card writes directly. Each part holds a place above a
/// piece of the value, and threads take the atomic minimum of each, so all end up with the least
/// place.
struct ErrorWord {
  static constexpr int piece_bits = 22;
  static constexpr std::uint64_t piece_mask = (std::uint64_t{1} << piece_bits) - 1;
  static constexpr std::uint64_t clear = ~std::uint64_t{0};

  std::array<std::uint64_t, 3> parts{clear, clear, clear};

  static constexpr std::uint64_t part_for(std::size_t part, std::int64_t place,
                                          std::uint64_t value) {
    return static_cast<std::uint64_t>(place) << piece_bits |
           (value >> (part * piece_bits) & piece_mask);
  }

  [[nodiscard]] constexpr bool is_set() const { return parts[0] != clear; }
  [[nodiscard]] constexpr std::int64_t place() const {
    return static_cast<std::int64_t>(parts[0] >> piece_bits);
  }
  [[nodiscard]] constexpr std::uint64_t value() const {
    return (parts[0] & piece_mask) | (parts[1] & piece_mask) << piece_bits |
           parts[2] << 2 * piece_bits;
  }
};

}  // namespace rondo::work
