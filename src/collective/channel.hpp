// A key's identity at the rendezvous. Names are looked up once, when a graph is planned; from then
// on an instance is found by two integers.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "collective/remote/span.hpp"
#include "core/meeting.hpp"
#include "rondo/function_ref.hpp"

namespace rondo {

/// Plans and instances share it. When none is left, every seat has used it equally often, so its
/// counts may be forgotten with it. Other processes do not depend on them.
struct Channel {
  const Meeting meeting;
  /// Null if every seat is in this process.
  const std::shared_ptr<const Span> span;

  // Only the rendezvous touches these.
  /// The first half of its instances' keys, or 0 before its first use and after a reset.
  std::uint64_t scope = 0;
  /// With a span: the scope of its series of topics, which is equal in all processes.
  std::uint64_t common_scope = 0;
  /// By seat: how many uses have been numbered.
  std::vector<std::uint64_t> uses;
  /// Whether the rendezvous keeps it for the counts of seats in other processes.
  bool is_kept = false;
  /// The last team of attached threads to use it.
  std::uint64_t last_team = 0;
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
