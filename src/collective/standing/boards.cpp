#include "collective/standing/boards.hpp"

#include <algorithm>

#include "cluster/link.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_boards = 256;

// A process's window holds the boards of the groups whose first member is there. Whichever process
// needs a board first takes a place for it. A place is never given up, since that would take an
// agreement of all the members.
struct BoardWindow {
  static constexpr std::size_t places = 30;
  /// The hash of each place's devices, or 0.
  std::array<std::uint64_t, places> names;
  std::array<Board::Memory, places> boards;
};
static_assert(sizeof(BoardWindow) <= Network::window_bytes);

}  // namespace

std::shared_ptr<Board> Boards::board_for(const Group& group, const Span* span) noexcept try {
  if (group.size() < 2 || group.size() > Board::most_participants) return nullptr;
  std::vector<Device> devices(group.devices().begin(), group.devices().end());
  const std::lock_guard lock(mutex_);
  if (const auto known = boards_.find(devices); known != boards_.end()) return known->second;
  Board::Memory* const shared = span != nullptr ? shared_memory_for(group, *span) : nullptr;
  if (span != nullptr && shared == nullptr) return nullptr;
  if (boards_.size() == most_boards) {
    // A shared board holds this process's count of rounds, which the others go on from.
    std::erase_if(boards_, [](const auto& entry) {
      return entry.second.use_count() == 1 && !entry.second->is_shared();
    });
    if (boards_.size() == most_boards) return nullptr;
  }
  const auto board = std::make_shared<Board>(
      span != nullptr ? span->owners : std::vector<std::uint32_t>(group.size()), shared);
  boards_.emplace(std::move(devices), board);
  return board;
} catch (...) {
  // With no memory for a board, the members go on meeting at the rendezvous.
  return nullptr;
}

Board::Memory* Boards::shared_memory_for(const Group& group, const Span& span) const {
  const auto has_window = [&](std::uint32_t each) { return link_->window_of(each) != nullptr; };
  if (!std::ranges::all_of(span.processes, has_window)) return nullptr;
  auto& window = *reinterpret_cast<BoardWindow*>(link_->window_of(span.owners[0]));
  const auto devices = group.devices();
  const std::uint64_t name = digest_of({.group = Group("board", {devices.begin(), devices.end()})});
  for (std::size_t place = 0; place < BoardWindow::places; ++place) {
    std::uint64_t found = 0;
    if (std::atomic_ref(window.names[place]).compare_exchange_strong(found, name | 1) ||
        found == (name | 1)) {
      return &window.boards[place];
    }
  }
  return nullptr;
}

bool Boards::has_lost_peer() const noexcept { return link_ != nullptr && link_->is_lost(); }

std::uint64_t Boards::rounds() const {
  const std::lock_guard lock(mutex_);
  std::uint64_t sum = 0;
  for (const auto& [devices, board] : boards_) {
    for (std::size_t participant = 0; participant < board->participants(); ++participant)
      sum += board->rounds(participant);
  }
  return sum;
}

}  // namespace rondo
