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

std::int64_t segment_of(const Layout& layout) {
  // Where all copy from the root, nothing is handed on. A lone reader in another process still
  // gains by segments, since it copies one out while the root copies the next in.
  if (layout.ranks == 3 || (layout.ranks < 3 && layout.leaders.empty()))
    return std::max(layout.count, layout.segment);
  if (layout.leaders.empty()) return layout.segment;
  // Each segment costs as much time as a least slice, and each hop waits for a whole segment. The
  // sum of the two is least near the geometric mean of that slice and the tensor.
  const auto bits = std::bit_width(static_cast<std::uint64_t>(layout.count)) +
                    std::bit_width(static_cast<std::uint64_t>(layout.least_slice));
  return std::min(std::int64_t{1} << ((bits - 1) / 2), layout.segment);
}

struct Parent {
  std::size_t rank;
  /// The root's is 0. The child is idle for that many rounds.
  std::int64_t depth;
};

class Tree {
 public:
  explicit Tree(const Layout& layout)
      : layout_(layout),
        is_flat_(layout.leaders.empty()),
        nodes_(is_flat_ ? layout.ranks : layout.leaders.size()),
        top_(node_of(layout.root)) {}

  [[nodiscard]] Parent parent_of(std::size_t rank) const {
    std::size_t place = place_of(rank);
    if (rank_at(place) == rank) place = (place - 1) / 2;
    return {rank_at(place), static_cast<std::int64_t>(std::bit_width(place + 1)) - 1};
  }

  void for_each_child(std::size_t rank, FunctionRef<void(std::size_t)> visit) const {
    const std::size_t place = place_of(rank);
    if (rank_at(place) != rank) return;
    for (const std::size_t child : {2 * place + 1, 2 * place + 2}) {
      if (child < nodes_) visit(rank_at(child));
    }
    if (is_flat_) return;
    for (const std::size_t follower : layout_.followers[node_of(rank)]) {
      if (follower != rank) visit(follower);
    }
  }

 private:
  [[nodiscard]] std::size_t node_of(std::size_t rank) const {
    return is_flat_ ? rank : layout_.processes[rank];
  }
  [[nodiscard]] std::size_t place_of(std::size_t rank) const {
    return (node_of(rank) + nodes_ - top_) % nodes_;
  }
  [[nodiscard]] std::size_t rank_at(std::size_t place) const {
    if (place == 0) return layout_.root;
    const std::size_t node = (top_ + place) % nodes_;
    return is_flat_ ? node : layout_.leaders[node];
  }

  const Layout& layout_;
  bool is_flat_;
  std::size_t nodes_;
  std::size_t top_;
};

std::int64_t step_count(const Layout& layout, std::size_t rank) {
  if (rank == layout.root) return 0;
  return Tree(layout).parent_of(rank).depth + block_count(layout.count, segment_of(layout));
}

Step step(const Layout& layout, std::size_t rank, std::int64_t index) {
  const Parent parent = Tree(layout).parent_of(rank);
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

void readers(const Layout& layout, std::size_t rank, std::int64_t /*round*/,
             FunctionRef<void(std::size_t)> visit) {
  Tree(layout).for_each_child(rank, visit);
}

}  // namespace

const Algorithm tree_broadcast{
    .step_count = step_count, .step = step, .readers = readers, .hands_on = true};

}  // namespace rondo
