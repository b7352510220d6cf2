// Who belongs to a job at one time. A job goes through a chain of *views*, each of which its
// processes start runtimes in. The first has the processes that the job started with.
//
// A process has an *id* for life: its number at the job's start, or for a *newcomer*, which joins
// later, the next that is free. Its number in a runtime is its place in the view.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "rondo/status.hpp"

namespace rondo {

using ProcessId = std::uint32_t;

struct LostProcess {
  ProcessId id = 0;
  /// As `process 1 (cpu:1) was killed by signal 9`.
  std::string account;
};

struct JobEnding {
  Status status;
  /// If not, a failure is a refusal.
  bool has_started = false;
};

struct JobView {
  [[nodiscard]] static JobView first(std::size_t processes) {
    JobView view{.members = std::vector<ProcessId>(processes), .founders = processes};
    std::iota(view.members.begin(), view.members.end(), 0);
    return view;
  }

  [[nodiscard]] std::optional<std::size_t> place_of(ProcessId id) const noexcept {
    const auto found = std::ranges::find(members, id);
    if (found == members.end()) return std::nullopt;
    return found - members.begin();
  }
  [[nodiscard]] bool is_newcomer(std::size_t place) const noexcept {
    return place + newcomers >= members.size();
  }

  std::uint64_t number = 0;
  /// Oldest first.
  std::vector<ProcessId> members{};
  /// How many of the last members the job has yet to start with.
  std::size_t newcomers = 0;
  /// How many processes the job started with.
  std::size_t founders = 0;
  /// Every newcomer that this view or an earlier one has let in.
  std::vector<ProcessId> admitted{};
  /// The members of the view before that this one lacks.
  std::vector<LostProcess> losses{};
  /// Set in the last of the chain, which has no members.
  std::optional<JobEnding> ending{};
};

}  // namespace rondo
