// A job's processes agree on views and restarts by the real code, while links, training and the
// launcher are models. So a scenario takes a fraction of a millisecond.
#pragma once

#include <cstdint>

#include "coverage.hpp"

namespace rondo::stress {

/// Faults that the tests plant, to show that the checks can fail.
enum class MembershipPlant : std::uint8_t {
  none,
  store_keeps_last_value,
  launcher_invents_death,
  silence_is_told_as_exit,
  answers_are_dropped,
  part_has_wrong_step,
  half_done_state_is_kept,
  snapshot_is_dropped_before_vote,
};

/// Throws a Violation, which tells the scenario's events.
void check_membership(std::uint64_t seed, Coverage& coverage,
                      MembershipPlant plant = MembershipPlant::none);

}  // namespace rondo::stress
