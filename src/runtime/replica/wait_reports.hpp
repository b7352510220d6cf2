// How the processes of a team agree on a deadlock, though each sees the others only as they were.
//
// A process that has blocked members sends the others a *report*: its blockage, a number that goes
// up whenever that changes, and the number of the latest report that it has from each of them.
// Messages keep their order. So if some processes each give the present numbers of all the rest,
// they were all in those states at one moment, with no vote on its way between them. A deadlock
// among just those processes is then real, whatever any other is doing.
//
// A vote that other processes relay can be overtaken by a report. So a report also names the
// relayed topics that its process has not voted on. A process that thinks it lacks a vote which is
// not named there leaves that report's number out of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/time.hpp"
#include "runtime/replica/blockage.hpp"

namespace rondo {

/// One thread at a time may use it. The notices that it gives are for all the team's processes.
class WaitReports {
 public:
  /// The topics whose votes are relayed, by the names of their surveys.
  struct Relayed {
    /// The topics that lack this process's vote, in order.
    std::vector<std::uint64_t> unvoted;
    /// Each process whose vote a member here waits for, and on which.
    std::set<std::pair<std::size_t, std::uint64_t>> awaited;
  };

  explicit WaitReports(std::size_t process) noexcept : process_(process) {}

  /// Takes this process's present blockage, and gives a notice if the others have anything to hear.
  [[nodiscard]] std::optional<std::string> update(Blockage own, const Relayed& relayed);
  /// Takes any notice, this process's own verdicts too. Gives the deadlock if it is a verdict that
  /// is new here. Pass that notice on before acting on it, so that it reaches each process ahead of
  /// the failures which it causes.
  [[nodiscard]] std::optional<Deadlock> hear(std::size_t from, std::string_view notice);
  /// Call it right after `update`. Gives a verdict if this process is in a deadlock which has been
  /// the same for `settling`.
  [[nodiscard]] std::optional<std::string> judge(Instant now, Duration settling);

  void forget(std::size_t process) { reports_.erase(process); }
  [[nodiscard]] std::size_t blocked_processes() const noexcept { return reports_.size(); }
  [[nodiscard]] bool is_blocked() const noexcept { return reports_.contains(process_); }

 private:
  struct Report {
    std::uint64_t number = 0;
    /// By process.
    std::map<std::size_t, std::uint64_t> numbers_seen;
    std::vector<std::uint64_t> unvoted;
    Blockage blockage;
  };

  [[nodiscard]] bool are_in_step(const std::vector<std::size_t>& processes) const;

  std::size_t process_;
  /// By process: the latest, if it has blocked members.
  std::map<std::size_t, Report> reports_;
  std::uint64_t own_number_ = 0;
  std::string own_blockage_;
  /// The verdict that is settling, and since when.
  std::string suspicion_;
  Instant suspected_since_;
  /// Hashes of the verdicts that have been heard.
  std::set<std::uint64_t> verdicts_;
};

}  // namespace rondo
