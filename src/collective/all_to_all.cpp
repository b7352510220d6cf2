// Direct all-to-all. Each rank copies its part of every input to that part's place, starting with
// its own, so that no two ranks read the same input at once.

#include "collective/algorithm.hpp"

namespace rondo {
namespace {

std::int64_t step_count(const Layout& layout, std::size_t /*rank*/) {
  return static_cast<std::int64_t>(layout.ranks);
}

Step step(const Layout& layout, std::size_t rank, std::int64_t index) {
  const std::size_t peer = (rank + static_cast<std::size_t>(index)) % layout.ranks;
  const Part rows = layout.parts[peer].part_for(rank, layout.ranks);
  const std::int64_t* const places = layout.parts[rank].places;
  return {.peer = peer,
          .from = rows.begin * layout.row,
          .to = places != nullptr ? places[peer] * layout.row : 0,
          .count = rows.count * layout.row};
}

void readers(const Layout& layout, std::size_t rank, std::int64_t round,
             FunctionRef<void(std::size_t)> visit) {
  visit((rank + layout.ranks - static_cast<std::size_t>(round)) % layout.ranks);
}

}  // namespace

const Algorithm direct_all_to_all{
    .step_count = step_count, .step = step, .only_copies_inputs = true, .readers = readers};

}  // namespace rondo
