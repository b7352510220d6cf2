// Shapes for the trees that votes travel along.
#pragma once

#include "cluster/vote_tree.hpp"
#include "random.hpp"

namespace rondo::stress {

/// Most are narrow, so that a few processes make a tree of several levels.
inline VoteFanout random_fanout(Random& random) {
  return random.pick<VoteFanout>(
      {{}, {.radix = 2, .top = 2}, {.radix = 2, .top = 2}, {.radix = 3, .top = 3}});
}

}  // namespace rondo::stress
