// A key's identity at the rendezvous. Names are looked up once, when a graph is planned; from then
// on an instance is found by two integers.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "collective/remote/span.hpp"
#include "collective/standing/standing_channel.hpp"
#include "core/meeting.hpp"
#include "rondo/function_ref.hpp"

namespace rondo {

/// Plans and instances share it. When none is left, every participant has used it equally often, so
/// its counts may be forgotten with it. Other processes do not depend on them.
struct Channel {
  Channel(Meeting parties, std::shared_ptr<const Span> processes) noexcept
      : meeting(std::move(parties)), span(std::move(processes)) {}

  /// Null until its members have met twice, and for ever if they can have no board.
  [[nodiscard]] StandingChannel* standing() const noexcept {
    // The acquire pairs with the release in `stand`.
    return shown_.load(std::memory_order_acquire);
  }

  const Meeting meeting;
  /// Null if every participant is in this process.
  const std::shared_ptr<const Span> span;

  // Only the rendezvous calls and touches these.
  /// Gives `standing`, and makes it first if it has not asked for a board yet.
  StandingChannel* stand(FunctionRef<std::shared_ptr<Board>()> find_board);
  /// Numbers that participant's next use.
  std::uint64_t take_use(std::size_t participant) noexcept;
  /// Sends every participant's next call to the rendezvous.
  void take_tickets() noexcept;
  /// Starts the counts afresh.
  void restart() noexcept;
  /// Which use of the key the instance with that number is, from 1, for messages.
  [[nodiscard]] std::uint64_t use_of(std::uint64_t number) const noexcept {
    return number + board_uses_ + 1;
  }

  /// The first half of the channel's instances' keys, or 0 before its first use and after a reset.
  std::uint64_t scope = 0;
  /// With a span: the scope of its series of topics, which is equal in all processes.
  std::uint64_t common_scope = 0;
  /// By participant: how many uses have been numbered.
  std::vector<std::uint64_t> uses;
  /// Whether the rendezvous keeps it for the counts of participants in other processes.
  bool is_kept = false;
  /// The last team of attached threads to use it.
  std::uint64_t last_team = 0;

 private:
  std::unique_ptr<StandingChannel> standing_;
  std::atomic<StandingChannel*> shown_ = nullptr;
  bool has_asked_for_board_ = false;
  /// The uses on the board before the latest numbered use.
  std::uint64_t board_uses_ = 0;
};

/// Safe from any thread.
class ChannelTable {
 public:
  explicit ChannelTable(const Spread& spread) noexcept : spread_(spread) {}

  [[nodiscard]] const Spread& spread() const noexcept { return spread_; }
  std::shared_ptr<Channel> channel_for(const Meeting& meeting);

  void for_each(FunctionRef<void(Channel&)> visit);

 private:
  const Spread& spread_;
  std::mutex mutex_;
  std::unordered_map<Meeting, std::weak_ptr<Channel>, Meeting::Hash> channels_;
  std::size_t next_sweep_ = 0;
};

}  // namespace rondo
