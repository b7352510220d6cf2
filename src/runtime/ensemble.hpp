// Strands of runs whose keys nobody else will join, as in one entry of a program. There a missing
// member can come only from the strand that owns that participant, so more waits are known to be
// deadlocks.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <stop_token>
#include <vector>

#include "graph/participant_owners.hpp"
#include "rondo/status.hpp"

namespace rondo {

/// A strand starts a run only when its last has ended.
struct Ensemble {
  explicit Ensemble(std::size_t strands) : has_ended(strands) {}

  /// Complete before the first run.
  ParticipantOwners participants;
  /// Sets the topics of its runs apart. It is the same in every process.
  std::uint64_t scope = 0;
  /// With other processes: a request that any of them has had is made of them all as one run ends.
  std::stop_token stop_here;
  std::stop_source stop_everywhere{std::nostopstate};
  /// Whether a run has failed after it had changed a variable.
  std::atomic<bool> has_failed_midway = false;
  /// By strand.
  std::vector<std::atomic<bool>> has_ended;
  /// What was in flight when its deadline was first found to have passed. Only the rendezvous
  /// touches it.
  Status overdue;
};

struct EnsembleStrand {
  /// Null for a run that is in none.
  std::shared_ptr<Ensemble> ensemble;
  std::size_t index = 0;
  /// Every process gets all the components of the run's outputs from this one on.
  std::size_t first_shared_output = std::numeric_limits<std::size_t>::max();
};

}  // namespace rondo
