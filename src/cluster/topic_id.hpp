// The name of something that processes vote on; see assembly.hpp.
#pragma once

#include <cstdint>

namespace rondo {

/// Names a topic, and is the same in every process.
struct TopicId {
  /// In a number: a process will come to this topic even while its runtime is ending.
  static constexpr std::uint64_t certain = std::uint64_t{1} << 63;

  std::uint64_t scope = 0;
  std::uint64_t number = 0;

  bool operator==(const TopicId&) const = default;
};

}  // namespace rondo
