#include "program/schedule/strand_gate.hpp"

#include <algorithm>

namespace rondo {

StrandGate::StrandGate(std::span<const StrandPosition> from, std::vector<std::size_t> alternation,
                       std::function<void(std::size_t)> wake)
    : alternation_(std::move(alternation)), wake_(std::move(wake)) {
  for (const StrandPosition& strand : from)
    strands_.push_back({strand.runs[0], strand.runs[0], strand.is_done});
}

StrandGate::Answer StrandGate::ask(std::size_t strand) {
  const std::scoped_lock lock(mutex_);
  const Answer answer = answer_for(strand);
  if (answer == Answer::start) ++strands_[strand].allowed;
  if (answer == Answer::wait) {
    strands_[strand].is_waiting = true;
    ++waiting_;
  }
  return answer;
}

void StrandGate::note_started(std::size_t strand) {
  if (alternation_.empty()) return;
  const std::scoped_lock lock(mutex_);
  ++strands_[strand].started;
  wake_strands();
}

void StrandGate::note_done(std::size_t strand) {
  const std::scoped_lock lock(mutex_);
  strands_[strand].is_done = true;
  wake_strands();
}

RunCounts StrandGate::hold() {
  const std::scoped_lock lock(mutex_);
  is_held_ = true;
  RunCounts counts(strands_.size());
  std::ranges::transform(strands_, counts.begin(), &Counts::allowed);
  return counts;
}

void StrandGate::pause_at(RunCounts counts) {
  const std::scoped_lock lock(mutex_);
  is_held_ = false;
  pause_point_ = std::move(counts);
  wake_strands();
}

void StrandGate::stop() {
  const std::scoped_lock lock(mutex_);
  is_stopped_ = true;
  wake_strands();
}

StrandGate::Answer StrandGate::answer_for(std::size_t strand) const {
  if (is_stopped_ || (pause_point_ && strands_[strand].allowed >= (*pause_point_)[strand]))
    return Answer::pause;
  return !is_held_ && has_turn(strand) ? Answer::start : Answer::wait;
}

// The turn is that of the first strand among those that have started the fewest runs. So the order
// follows from the counts alone, and not from timing.
bool StrandGate::has_turn(std::size_t strand) const {
  if (std::ranges::find(alternation_, strand) == alternation_.end()) return true;
  const auto place_in_line = [&](std::size_t each) {
    return std::pair(strands_[each].is_done, strands_[each].started);
  };
  return *std::ranges::min_element(alternation_, {}, place_in_line) == strand;
}

void StrandGate::wake_strands() {
  for (std::size_t strand = 0; waiting_ > 0 && strand < strands_.size(); ++strand) {
    if (!strands_[strand].is_waiting || answer_for(strand) == Answer::wait) continue;
    strands_[strand].is_waiting = false;
    --waiting_;
    wake_(strand);
  }
}

}  // namespace rondo
