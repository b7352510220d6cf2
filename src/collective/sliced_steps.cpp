#include "collective/sliced_steps.hpp"

#include <algorithm>
#include <optional>

namespace rondo {
namespace {

// A block's copies in all the ranks add up to a segment, unless that would make it too short.
constexpr std::size_t most_blocks_a_segment = 32;

}  // namespace

void SlicedSteps::open(const Algorithm& algorithm, const Layout& layout, LocalAccess& access) {
  algorithm_ = &algorithm;
  access_ = &access;
  block_ = block_count(layout.segment,
                       static_cast<std::int64_t>(std::min(layout.ranks, most_blocks_a_segment)));
  // Blocks take the place of the algorithm's own pipeline, so all its elements start in round 0.
  layout_ = layout;
  layout_.segment = std::max<std::int64_t>(layout.count, 1);
  starts_.clear();
  for (std::size_t rank = 0; rank < layout.ranks; ++rank) {
    if (algorithm.step_count(layout_, rank) == 0) continue;
    const Step step = algorithm.step(layout_, rank, 0);
    if (step.count > 0) starts_.push_back({rank, {step.from, step.count}});
  }
  slices_ = starts_.empty() ? 0 : layout.slices();
}

void SlicedSteps::perform(std::size_t slice) const {
  const Part whole = part_of(layout_.count, slices_, slice);
  access_->share(whole.count, layout_.ranks, [&](std::int64_t first, std::int64_t last) {
    for (const Start& start : starts_) {
      const Part part = intersection(start.elements, {whole.begin + first, last - first});
      for (std::int64_t done = 0; done < part.count; done += block_)
        hand_on(start.rank, 0, {part.begin + done, std::min(block_, part.count - done)});
    }
  });
}

// A step's last reader is followed by the loop, so that only a branch deepens the stack.
void SlicedSteps::hand_on(std::size_t rank, std::int64_t round, Part block) const {
  for (std::optional<std::size_t> next = rank; next;) {
    rank = *next;
    next.reset();
    Step step = algorithm_->step(layout_, rank, round);
    step.from = step.to = block.begin;
    step.count = block.count;
    access_->perform(rank, round++, step);
    algorithm_->readers(layout_, rank, round, [&](std::size_t reader) {
      if (round >= algorithm_->step_count(layout_, reader)) return;
      if (next) hand_on(*next, round, block);
      next = reader;
    });
  }
}

}  // namespace rondo
