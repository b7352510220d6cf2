#include "collective/channel.hpp"

#include <algorithm>
#include <utility>

namespace rondo {

StandingChannel* Channel::stand(FunctionRef<std::shared_ptr<Board>()> find_board) {
  if (std::exchange(has_asked_for_board_, true)) return standing_.get();
  std::shared_ptr<Board> board = find_board();
  if (!board) return nullptr;
  standing_ = std::make_unique<StandingChannel>(StandingChannel{
      std::move(board), std::vector<StandingChannel::Participant>(meeting.participants())});
  shown_.store(standing_.get(), std::memory_order_release);
  return standing_.get();
}

std::uint64_t Channel::take_use(std::size_t participant) noexcept {
  if (standing_) {
    StandingChannel::Participant& own = standing_->participants[participant];
    // A key that has gone cold leaves the cache line where it is.
    if (own.ticket.load(std::memory_order_relaxed) != 0)
      own.ticket.store(0, std::memory_order_relaxed);
    board_uses_ = std::max(board_uses_, own.board_uses.load(std::memory_order_relaxed));
  }
  return uses[participant]++;
}

void Channel::take_tickets() noexcept {
  if (!standing_) return;
  for (StandingChannel::Participant& participant : standing_->participants)
    participant.ticket.store(0, std::memory_order_relaxed);
}

void Channel::restart() noexcept {
  scope = board_uses_ = 0;
  take_tickets();
  if (!standing_) return;
  for (StandingChannel::Participant& participant : standing_->participants)
    participant.board_uses.store(0, std::memory_order_relaxed);
}

std::shared_ptr<Channel> ChannelTable::channel_for(const Meeting& meeting) {
  const std::lock_guard lock(mutex_);
  // Sweeping each time that the table has doubled costs a constant for each key.
  if (channels_.size() >= next_sweep_) {
    std::erase_if(channels_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * channels_.size() + 16;
  }
  std::weak_ptr<Channel>& known = channels_[meeting];
  std::shared_ptr<Channel> channel = known.lock();
  if (channel) return channel;
  known = channel = std::make_shared<Channel>(meeting, Span::of(meeting, spread_));
  return channel;
}

void ChannelTable::for_each(FunctionRef<void(Channel&)> visit) {
  const std::lock_guard lock(mutex_);
  for (const auto& [meeting, known] : channels_) {
    if (const std::shared_ptr<Channel> channel = known.lock()) visit(*channel);
  }
}

}  // namespace rondo
