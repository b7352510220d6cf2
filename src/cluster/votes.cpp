#include "cluster/votes.hpp"

#include <algorithm>
#include <utility>

namespace rondo {
namespace {

constexpr std::size_t longest_kept_payload = std::size_t{1} << 16;

bool are_equal(const Vote& one, const Vote& other) {
  return one.status.code() == other.status.code() && one.payload == other.payload &&
         (one.status.ok() || one.status.message() == other.status.message());
}

void empty_out(Vote& vote) noexcept {
  vote.status = {};
  vote.payload.size() < longest_kept_payload ? vote.payload.clear()
                                             : std::string().swap(vote.payload);
}

}  // namespace

const VoteRange* Votes::find(std::size_t process) const noexcept {
  const VoteRange* const range = std::ranges::lower_bound(*this, process, {}, &VoteRange::last);
  return range != end() && range->first <= process ? range : nullptr;
}

std::span<const VoteRange> Votes::between(std::uint32_t first, std::uint32_t last) const noexcept {
  return {std::ranges::lower_bound(*this, first, {}, &VoteRange::first),
          std::ranges::upper_bound(*this, last, {}, &VoteRange::first)};
}

VoteRange& Votes::add(std::uint32_t first, std::uint32_t last, const Status& status) {
  if (size_ == ranges_.size()) ranges_.emplace_back();
  std::size_t place = size_++;
  for (; place > 0 && ranges_[place - 1].first > first; --place) {
    VoteRange& later = ranges_[place];
    VoteRange& earlier = ranges_[place - 1];
    later.status = std::move(earlier.status);
    later.payload.swap(earlier.payload);
    later.first = earlier.first;
    later.last = earlier.last;
  }
  VoteRange& added = ranges_[place];
  added.status = status;
  added.first = first;
  added.last = last;
  return added;
}

void Votes::shrink(std::uint32_t first, std::uint32_t last, Combine combine) {
  const std::span<const VoteRange> given = between(first, last);
  if (given.size() < 2) return;
  auto kept = static_cast<std::size_t>(given.data() - begin());
  const std::size_t given_end = kept + given.size();
  // A spare range lends its memory. Making one may move the others.
  if (size_ == ranges_.size()) ranges_.emplace_back();
  std::string& combined = ranges_[size_].payload;
  const std::span<const VoteRange> parts(begin() + kept, begin() + given_end);
  const bool is_combined = verdict_of(parts).ok() && combine(parts, combined);
  if (is_combined) ranges_[kept].payload.swap(combined);
  combined.clear();
  for (std::size_t next = kept + 1; next < size_; ++next) {
    if (next < given_end && (is_combined || are_equal(ranges_[kept], ranges_[next]))) {
      ranges_[kept].last = ranges_[next].last;
      empty_out(ranges_[next]);
    } else if (++kept != next) {
      std::swap(ranges_[kept], ranges_[next]);
    }
  }
  size_ = kept + 1;
}

void Votes::clear() noexcept {
  for (; size_ > 0; --size_) empty_out(ranges_[size_ - 1]);
}

std::vector<Vote> Votes::take_by_process(const Processes& processes, std::size_t count) {
  std::vector<Vote> votes(count);
  auto range = ranges_.begin();
  for (const std::uint32_t process : processes) {
    Vote& vote = *range;
    if (process < range->last) {
      votes[process] = vote;
    } else {
      std::swap(votes[process], vote);
      ++range;
    }
  }
  clear();
  return votes;
}

}  // namespace rondo
