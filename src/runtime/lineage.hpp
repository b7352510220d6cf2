// What is known of how an eager value was made.
#pragma once

#include <cstdint>

namespace rondo {

struct Lineage {
  /// Stands for the call that gave it, if that spanned processes, and is the same in each of them.
  std::uint64_t call = 0;
  /// Whether its components are provably equal; see graph/replication.hpp.
  bool is_equal = false;
};

}  // namespace rondo
