// Direct all-reduce. Each of the first few ranks *owns* a slice of the tensor: it reads that slice
// of every input, combines them, and writes the result to every output. No two touch the same
// elements, so none waits for another. A small tensor has one owner.

#include "collective/algorithm.hpp"
#include "core/split.hpp"

namespace rondo {
namespace {

std::size_t owners(const Layout& layout) {
  // The first few would all be in one process, whose link would carry everything.
  if (!layout.leaders.empty() && layout.count > layout.least_slice) return layout.ranks;
  return layout.slices();
}

std::int64_t step_count(const Layout& layout, std::size_t rank) {
  return rank < owners(layout) ? 1 : 0;
}

Step step(const Layout& layout, std::size_t rank, std::int64_t /*index*/) {
  const Part slice = part_of(layout.count, owners(layout), rank);
  return {.action = Step::Action::fold_all,
          .from = slice.begin,
          .to = slice.begin,
          .count = slice.count};
}

}  // namespace

const Algorithm direct_all_reduce{step_count, step};
const Algorithm pairwise_all_reduce{
    .step_count = step_count, .step = step, .order = Order::pairwise};

}  // namespace rondo
