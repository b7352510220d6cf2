// The votes on one topic, in which one entry can stand for many processes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cluster/spread.hpp"
#include "rondo/function_ref.hpp"
#include "rondo/status.hpp"

namespace rondo {

struct Vote {
  Status status;
  std::string payload;
};

/// The vote of each of a topic's processes from `first` to `last`, or what a `Voter` has combined
/// their votes into.
struct VoteRange : Vote {
  std::uint32_t first = 0;
  std::uint32_t last = 0;
};

/// Of all the votes, the first failure that is not a cancellation, or else the first that is.
template <class Each>
Status verdict_of(const Each& votes) {
  Status found;
  for (const Vote& each : votes) {
    if (found.ok() || (found.code() == Code::cancelled && !each.status.ok() &&
                       each.status.code() != Code::cancelled)) {
      found = each.status;
    }
  }
  return found;
}

/// Ranges that do not overlap, in the order of their processes. It keeps their memory for reuse.
class Votes {
 public:
  /// Appends one payload that stands for all the ranges, or gives false.
  using Combine = FunctionRef<bool(std::span<const VoteRange>, std::string&)>;

  [[nodiscard]] const VoteRange* begin() const noexcept { return ranges_.data(); }
  [[nodiscard]] const VoteRange* end() const noexcept { return begin() + size_; }
  /// Null if that process's vote is not here.
  [[nodiscard]] const VoteRange* find(std::size_t process) const noexcept;
  /// The ranges that start from `first` to `last`.
  [[nodiscard]] std::span<const VoteRange> between(std::uint32_t first,
                                                   std::uint32_t last) const noexcept;

  /// The new range has an empty payload.
  VoteRange& add(std::uint32_t first, std::uint32_t last, const Status& status);
  /// Makes fewer of the ranges from `first` to `last`, of which none may be missing. If all are ok,
  /// `combine` may make one of them. Otherwise neighbours that are equal become one.
  void shrink(std::uint32_t first, std::uint32_t last, Combine combine);
  void clear() noexcept;

  /// Takes the votes out, as one for each of `count` processes. Those that are not among
  /// `processes` get an empty one.
  [[nodiscard]] std::vector<Vote> take_by_process(const Processes& processes, std::size_t count);

 private:
  /// The first `size_` ranges are in use.
  std::vector<VoteRange> ranges_;
  std::size_t size_ = 0;
};

}  // namespace rondo
