// The rendezvous's part in standing channels: giving tickets, and saying when they may be used.

#include <algorithm>

#include "collective/rendezvous.hpp"
#include "collective/standing/polling.hpp"
#include "core/hash.hpp"

namespace rondo {

std::shared_ptr<Board> Rendezvous::board_for(const Meeting& meeting, const Span* span) noexcept {
  // A profile shows when each member came, and when they met.
  if (!meeting.group || recorder_ != nullptr || tuning_.standing_polls == 0) return nullptr;
  return boards_.board_for(*meeting.group, span);
}

void Rendezvous::give_tickets(const Instance& instance) noexcept try {
  Channel* const channel = instance.channel.get();
  // A key that is used once gets nothing, and neither does an instance from before a reset.
  if (channel == nullptr || instance.key.number == 0 || instance.key.scope != channel->scope)
    return;
  const auto is_large = [](const Member* member) {
    return member != nullptr && member->input.bytes() > most_standing_bytes;
  };
  if (std::ranges::any_of(instance.waiting, is_large)) return;
  StandingChannel* const standing =
      channel->stand([&] { return board_for(channel->meeting, channel->span.get()); });
  if (standing == nullptr) return;
  const std::uint64_t ticket = mix(instance.span ? instance.name : instance.key.scope,
                                   instance.span ? 0 : instance.key.number) |
                               1;
  for (std::size_t participant = 0; participant < instance.waiting.size(); ++participant) {
    StandingChannel::Participant& own = standing->participants[participant];
    if (instance.waiting[participant] == nullptr ||
        channel->uses[participant] != instance.key.number + 1 || !own.backoff.allows(ticket)) {
      continue;
    }
    own.numbered_uses.store(channel->uses[participant], std::memory_order_relaxed);
    own.ticket.store(ticket, std::memory_order_relaxed);
  }
} catch (...) {
  // With no memory for a standing channel, the members go on meeting here.
  return;
}

bool Rendezvous::await_idle() const noexcept {
  return poll_until(tuning_.standing_polls, [&] { return mailbox_.is_idle(); });
}

bool Rendezvous::try_standing(Board& board, const StandingCall& call, std::string_view key,
                              std::uint64_t use) noexcept {
  if (boards_.has_lost_peer() || !rondo::try_standing(board, call, tuning_)) return false;
  history_.record(key, use, call.signature, Code::ok);
  return true;
}

}  // namespace rondo
