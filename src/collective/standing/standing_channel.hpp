// What lets the members of a key go past the rendezvous, once they have met there.
//
// A participant's *ticket* is the name of the last instance of the key that it has been in, and is
// 0 from when it is numbered for another until that has met. A use on the board has all the
// participants or none. So participants that show equal tickets have used the key equally often,
// and are at the same instance.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "collective/standing/standing_call.hpp"

namespace rondo {

struct StandingChannel {
  /// The counts are relaxed, since only messages show them.
  struct alignas(128) Participant {
    /// The rendezvous writes it. A caller reads it once it has seen the rendezvous idle.
    std::atomic<std::uint64_t> ticket = 0;
    /// The uses that the rendezvous has numbered, and those on the board.
    std::atomic<std::uint64_t> numbered_uses = 0;
    std::atomic<std::uint64_t> board_uses = 0;
    Backoff backoff;
  };

  std::shared_ptr<Board> board;
  std::vector<Participant> participants;
};

}  // namespace rondo
