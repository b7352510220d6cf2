// Direct all-gather. Each rank copies every input to its place, starting with its own, so that no
// two ranks read the same one at once.

#include "collective/algorithm.hpp"

namespace rondo {
namespace {

std::int64_t step_count(const Layout& layout, std::size_t /*rank*/) {
  return static_cast<std::int64_t>(layout.ranks);
}

Step step(const Layout& layout, std::size_t rank, std::int64_t index) {
  const std::size_t peer = (rank + static_cast<std::size_t>(index)) % layout.ranks;
  const std::int64_t rows = layout.places[peer + 1] - layout.places[peer];
  return {
      .peer = peer, .from = 0, .to = layout.places[peer] * layout.row, .count = rows * layout.row};
}

void readers(const Layout& layout, std::size_t rank, std::int64_t round,
             FunctionRef<void(std::size_t)> visit) {
  visit((rank + layout.ranks - static_cast<std::size_t>(round)) % layout.ranks);
}

}  // namespace

const Algorithm direct_all_gather{
    .step_count = step_count, .step = step, .only_copies_inputs = true, .readers = readers};

}  // namespace rondo
