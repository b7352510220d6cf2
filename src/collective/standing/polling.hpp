// A wait that is bounded by a count, and so reads no clock.
#pragma once

#include <cstddef>
#include <thread>

#include "core/spin_lock.hpp"

namespace rondo {

/// Gives whether the condition was met within that many looks.
template <class Condition>
bool poll_until(std::size_t polls, const Condition& is_met) noexcept {
  // A wait that is longer than this may be for a thread that needs the core.
  constexpr std::size_t polls_a_yield = 256;
  for (std::size_t poll = 1; poll <= polls; ++poll) {
    if (is_met()) return true;
    poll % polls_a_yield == 0 ? std::this_thread::yield() : relax_processor();
  }
  return false;
}

}  // namespace rondo
