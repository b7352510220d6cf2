// Shift. Each rank copies the input of the rank that is `offset` before it.

#include "collective/algorithm.hpp"

namespace rondo {
namespace {

std::int64_t step_count(const Layout& /*layout*/, std::size_t /*rank*/) { return 1; }

Step step(const Layout& layout, std::size_t rank, std::int64_t /*index*/) {
  const auto ranks = static_cast<std::int64_t>(layout.ranks);
  const auto place = static_cast<std::int64_t>(rank);
  const bool is_past_an_end = layout.offset > place || layout.offset <= place - ranks;
  if (is_past_an_end && !layout.wrap) return {.action = Step::Action::zero, .count = layout.count};
  return {.peer = static_cast<std::size_t>((place + ranks - layout.offset % ranks) % ranks),
          .count = layout.count};
}

void readers(const Layout& layout, std::size_t rank, std::int64_t /*round*/,
             FunctionRef<void(std::size_t)> visit) {
  const auto ranks = static_cast<std::int64_t>(layout.ranks);
  const auto place = static_cast<std::int64_t>(rank);
  const bool is_past_an_end = layout.offset >= ranks - place || layout.offset < -place;
  if (layout.wrap || !is_past_an_end)
    visit(static_cast<std::size_t>((place + ranks + layout.offset % ranks) % ranks));
}

}  // namespace

const Algorithm direct_shift{
    .step_count = step_count, .step = step, .only_copies_inputs = true, .readers = readers};

}  // namespace rondo
