// Hashes that are the same on every machine and in every release, since random streams rest on
// them.
#pragma once

#include <cstdint>
#include <string_view>

namespace rondo {

/// Combines two numbers so that each bit of either changes about half of the result's.
/// The constants are those of SplitMix64 (Steele, Lea and Flood).
constexpr std::uint64_t mix(std::uint64_t state, std::uint64_t value) noexcept {
  const auto scramble = [](std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  };
  return scramble(scramble(state) + (value + 1) * 0x9e3779b97f4a7c15);
}

constexpr std::uint64_t hash_text(std::string_view text) noexcept {
  std::uint64_t hash = text.size();
  for (const char letter : text) hash = mix(hash, static_cast<unsigned char>(letter));
  return hash;
}

}  // namespace rondo
