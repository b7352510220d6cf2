// A runtime's boards: one for each list of devices, whatever the keys, and a bounded number.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "collective/remote/span.hpp"
#include "collective/standing/board.hpp"

namespace rondo {

class Link;

/// Safe from any thread.
class Boards {
 public:
  /// Call it before any use, in a runtime of several processes.
  void use(Link& link) noexcept { link_ = &link; }

  /// `span` is null within one process. Gives null for a group that can have no board: one that is
  /// too large, or is on several hosts, or for which there is no room.
  [[nodiscard]] std::shared_ptr<Board> board_for(const Group& group, const Span* span) noexcept;

  /// Whether a process has been lost, after which nothing may cross to another.
  [[nodiscard]] bool has_lost_peer() const noexcept;
  /// The rounds that members in this process have completed, on the boards that are kept.
  [[nodiscard]] std::uint64_t rounds() const;

 private:
  [[nodiscard]] Board::Memory* shared_memory_for(const Group& group, const Span& span) const;

  Link* link_ = nullptr;
  mutable std::mutex mutex_;
  std::map<std::vector<Device>, std::shared_ptr<Board>> boards_;
};

}  // namespace rondo
