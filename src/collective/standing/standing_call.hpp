// A small collective that its members carry out among themselves, on a board, with no rendezvous.
//
// It is only ever a short cut. If a member is late, or brings another fingerprint, or has anything
// wrong with it, then no member has written anything, and each goes to the rendezvous as if it had
// not tried. So every wait, failure and message is the rendezvous's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "collective/standing/board.hpp"
#include "core/collective.hpp"

namespace rondo {

struct CollectiveTuning;

/// What each of two members can post. More members have less room each.
inline constexpr std::size_t most_standing_bytes = sizeof(Board::Memory::elements[0]) / 2;

/// One member's side. Its memory is the host's.
struct StandingCall {
  std::size_t participant = 0;
  /// A hash that says which instance it is. Members with equal tickets would meet at the
  /// rendezvous.
  std::uint64_t ticket = 0;
  Signature signature;
  const std::byte* input = nullptr;
  /// The output has room for the `standing_result`.
  std::byte* output = nullptr;
  /// Whether the memory is the host's own, and so may overlap. All the members say the same.
  bool may_overlap = false;
};

/// The type of that participant's result, if the call is a valid one that a board can carry.
[[nodiscard]] std::optional<TensorType> standing_result(const Board& board, std::size_t participant,
                                                        const Signature& signature) noexcept;

/// For a call that has a `standing_result`. Gives whether it was carried out, which is the same for
/// all its members.
[[nodiscard]] bool try_standing(Board& board, const StandingCall& call,
                                const CollectiveTuning& tuning) noexcept;

/// Members that keep missing each other, as those that share a thread must, try less and less
/// often. Their tickets pick the calls, so they all try the same ones.
class Backoff {
 public:
  [[nodiscard]] bool allows(std::uint64_t ticket) const noexcept;
  void note(bool has_met) noexcept;

 private:
  /// Relaxed: it is only a hint.
  std::atomic<std::uint8_t> misses_ = 0;
};

}  // namespace rondo
