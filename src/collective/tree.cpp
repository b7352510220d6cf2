// Tree broadcast. The tree's nodes are the leaders, or within one process all ranks. A node's
// *place* is its distance after the root's, and the *parent* of place p is place (p-1)/2, which
// makes a binary tree. Any other rank's parent is its leader. The tensor goes down a segment a
// round, so a child copies one segment while its parent copies the next. The root is its own
// leader, and has no steps: its result is its input.

#include <algorithm>
#include <bit>

#include "collective/algorithm.hpp"
#include "core/split.hpp"

namespace rondo {
namespace {

// Where all copy from the root there is no pipeline, and one long step can be shared by threads.
std::int64_t segment_of(const Layout& layout) {
  return layout.ranks <= 3 ? std::max(layout.count, layout.segment) : layout.segment;
}

struct Parent {
  std::size_t rank;
  /// The root's is 0. The child is idle for that many rounds.
  std::int64_t depth;
};

Parent parent_of(const Layout& layout, std::size_t rank) {
  const bool is_flat = layout.leaders.empty();
  const std::size_t nodes = is_flat ? layout.ranks : layout.leaders.size();
  const std::size_t top = is_flat ? layout.root : layout.processes[layout.root];
  const auto at = [&](std::size_t place) -> Parent {
    const std::size_t node = (top + place) % nodes;
    if (place == 0) return {layout.root, 0};
    return {is_flat ? node : layout.leaders[node],
            static_cast<std::int64_t>(std::bit_width(place + 1)) - 1};
  };
  const std::size_t place = ((is_flat ? rank : layout.processes[rank]) + nodes - top) % nodes;
  return at(place).rank != rank ? at(place) : at((place - 1) / 2);
}

std::int64_t step_count(const Layout& layout, std::size_t rank) {
  if (rank == layout.root) return 0;
  return parent_of(layout, rank).depth + block_count(layout.count, segment_of(layout));
}

Step step(const Layout& layout, std::size_t rank, std::int64_t index) {
  const Parent parent = parent_of(layout, rank);
  if (index < parent.depth) return {};
  const bool from_root = parent.depth == 0;
  const std::int64_t begin = (index - parent.depth) * segment_of(layout);
  return {.action = Step::Action::copy,
          .peer = parent.rank,
          .after = from_root ? 0 : index,
          .source = from_root ? Area::input : Area::output,
          .from = begin,
          .to = begin,
          .count = std::min(segment_of(layout), layout.count - begin)};
}

}  // namespace

const Algorithm tree_broadcast{step_count, step};

}  // namespace rondo
