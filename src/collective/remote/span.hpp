// A meeting with participants in other processes.
#pragma once

#include <memory>
#include <vector>

#include "cluster/spread.hpp"
#include "core/meeting.hpp"

namespace rondo {

/// Immutable. Instances share it, since one may outlive the run that it is private to.
struct Span {
  /// Null if every participant is in this process.
  static std::shared_ptr<const Span> of(const Meeting& meeting, const Spread& spread);

  /// Whether data that crosses between hosts may go through another process of its host.
  [[nodiscard]] bool has_relays() const noexcept {
    return neighbours.size() > 1 && neighbours.size() < processes.size();
  }

  Meeting meeting;
  /// The hash is the same in every process, for equal meetings.
  std::uint64_t hash = 0;
  Processes processes;
  /// By participant.
  std::vector<std::uint32_t> owners;
  /// The entries of `processes` that are on each host, and by participant the place of its host in
  /// that list.
  std::vector<Processes> neighbours;
  std::vector<std::size_t> hosts;
  /// A participant of each host, or of each process if all are on one host; by participant the
  /// place of its leader in that list; and by place, those participants.
  std::vector<std::size_t> leaders;
  std::vector<std::size_t> places;
  std::vector<std::vector<std::size_t>> followers;
  /// There may be none.
  std::vector<std::size_t> local_participants;
};

}  // namespace rondo
