// Ring all-reduce. The tensor is cut into one *chunk* a rank, and a rank reads only from its *left*
// neighbour. In the first N-1 steps each chunk goes once round the ring, starting from the rank of
// its own number and gathering every rank's part. In the last N-1 the finished chunk goes round
// again, as a copy. So a chunk is reduced in one place, and every rank gets the same bits.
//
// At each step a rank takes the chunk that its left neighbour wrote at the step before. It writes a
// chunk for the second time only once that is finished, and so after its right neighbour has read
// the first: the output may lie over the input.
//
// Those 2(N-1) steps are a *lap*. Between processes a large tensor goes in several, which each take
// one segment of each chunk, so that a sum is sent on while it is still in the cache.

#include <algorithm>

#include "collective/algorithm.hpp"
#include "core/split.hpp"

namespace rondo {
namespace {

std::int64_t steps_a_lap(const Layout& layout) {
  return 2 * (static_cast<std::int64_t>(layout.ranks) - 1);
}

// A chunk of a few segments stays in the cache as it is, and more laps would only add waits.
bool has_laps(const Layout& layout) {
  constexpr std::int64_t most_segments_in_one_lap = 4;
  return !layout.leaders.empty() && layout.count > most_segments_in_one_lap * layout.segment *
                                                       static_cast<std::int64_t>(layout.ranks);
}

std::int64_t step_count(const Layout& layout, std::size_t /*rank*/) {
  if (!has_laps(layout)) return steps_a_lap(layout);
  const std::int64_t longest_chunk = part_of(layout.count, layout.ranks, 0).count;
  return block_count(longest_chunk, layout.segment) * steps_a_lap(layout);
}

Step step(const Layout& layout, std::size_t rank, std::int64_t index) {
  const std::size_t ranks = layout.ranks;
  const bool is_in_laps = has_laps(layout);
  const std::int64_t in_lap = is_in_laps ? index % steps_a_lap(layout) : index;
  const std::size_t left = (rank + ranks - 1) % ranks;
  Part chunk =
      part_of(layout.count, ranks, (left + 2 * ranks - static_cast<std::size_t>(in_lap)) % ranks);
  if (is_in_laps) {
    const std::int64_t done = index / steps_a_lap(layout) * layout.segment;
    chunk = intersection(chunk, {chunk.begin + done, layout.segment});
  }
  const std::int64_t last_fold = static_cast<std::int64_t>(ranks) - 2;
  const auto written_at = [&](std::int64_t step) {
    return step < 0 ? Area::input : step < last_fold ? Area::partial : Area::output;
  };
  return {.action = in_lap <= last_fold ? Step::Action::fold : Step::Action::copy,
          .peer = left,
          .after = in_lap == 0 ? 0 : index,
          .source = written_at(in_lap - 1),
          .target = written_at(in_lap),
          .from = chunk.begin,
          .to = chunk.begin,
          .count = chunk.count};
}

void readers(const Layout& layout, std::size_t rank, std::int64_t /*round*/,
             FunctionRef<void(std::size_t)> visit) {
  visit((rank + 1) % layout.ranks);
}

std::int64_t one_step(const Layout& /*layout*/, std::size_t /*rank*/) { return 1; }

// A chunk's inputs are combined in the order in which it would have come to them.
Step whole_chunk(const Layout& layout, std::size_t rank, std::int64_t /*index*/) {
  const Part chunk = part_of(layout.count, layout.ranks, rank);
  return {.action = Step::Action::fold_all,
          .peer = rank,
          .from = chunk.begin,
          .to = chunk.begin,
          .count = chunk.count};
}

const Algorithm ring_at_once{.step_count = one_step, .step = whole_chunk};

}  // namespace

const Algorithm ring_all_reduce{.step_count = step_count,
                                .step = step,
                                .uses_partials = true,
                                .readers = readers,
                                .hands_on = true,
                                .at_once = &ring_at_once};

}  // namespace rondo
