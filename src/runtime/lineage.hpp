// What is known of how an eager value was made.
#pragma once

#include <cstdint>

namespace rondo {

struct Lineage {
  /// Stands for the call that gave it, if that spanned processes, and is the same in each of them.
  std::uint64_t call = 0;
  /// The hash of those processes.
  std::uint64_t processes = 0;
  /// Whether the value's components are provably equal; see graph/replication.hpp.
  bool is_equal = false;
  /// Unless it is 0, that proof holds only if every process has the same number here. It is a
  /// digest of the small tensors, such as a learning rate, that each host gave for itself.
  std::uint64_t premise = 0;
};

}  // namespace rondo
