#include "collective/standing/board.hpp"

#include <algorithm>
#include <utility>

#include "collective/standing/polling.hpp"
#include "core/shared.hpp"

namespace rondo {
namespace {

constexpr std::size_t line_bytes = 64;
// Beyond this, the processor fetches ahead by itself.
constexpr std::size_t most_fetched_bytes = 2048;
constexpr std::uint64_t one_member = std::uint64_t{1} << 32;

// Pages of elements that no call has needed stay untouched.
std::unique_ptr<Board::Memory> make_board_memory() {
  auto memory = std::make_unique_for_overwrite<Board::Memory>();
  memory->sides = {};
  return memory;
}

}  // namespace

Board::Board(std::vector<std::uint32_t> owners, Memory* shared)
    : owners_(std::move(owners)),
      capacity_(sizeof(Memory::elements[0]) / owners_.size() / line_bytes * line_bytes),
      own_memory_(shared != nullptr ? nullptr : make_board_memory()),
      memory_(shared != nullptr ? *shared : *own_memory_),
      participants_(owners_.size()) {}

// The acquire pairs with the release in the destructor.
Board::Visit::Visit(Board& board, std::size_t participant) noexcept
    : board_(board),
      participant_(participant),
      has_claim_(
          !board.participants_[participant].is_taken.exchange(true, std::memory_order_acquire)),
      side_(board.rounds(participant) % 2) {}

Board::Visit::~Visit() {
  if (has_claim_)
    board_.participants_[participant_].is_taken.store(false, std::memory_order_release);
}

// Every change of the state is a read-modify-write, so an acquire that sees a complete round pairs
// with the release of each member that has counted itself in.
bool Board::Visit::meet(Post own, std::span<const std::byte> elements, std::uint64_t ticket,
                        std::size_t polls) noexcept {
  Memory::Side& side = board_.memory_.sides[side_];
  std::ranges::copy(elements, elements.size() <= own.elements.size()
                                  ? own.elements.data()
                                  : room_of(participant_, side_));
  const std::uint64_t round = board_.rounds(participant_);
  // No member can come to this side again before this one has been to the other.
  const auto goal = static_cast<std::uint32_t>((round / 2 + 1) * board_.participants());
  const auto mark = static_cast<std::uint32_t>(ticket);
  const std::atomic_ref state(side.state);
  side.posts[participant_] = own;
  std::uint64_t seen = state.fetch_add(one_member, std::memory_order_acq_rel) + one_member;
  const auto is_complete = [&] { return seen / one_member == goal; };
  if (!is_complete()) {
    poll_until(polls, [&] {
      seen = state.load(std::memory_order_acquire);
      return is_complete() || static_cast<std::uint32_t>(seen) == mark;
    });
  }
  while (!is_complete()) {
    const std::uint64_t without = (seen / one_member - 1) * one_member + mark;
    if (state.compare_exchange_weak(seen, without, std::memory_order_acquire)) return false;
  }
  std::copy_n(side.posts.begin(), board_.participants(), posts_.begin());
  // All have finished with the other side, where the next call is likely to post as much.
  if (elements.size() > own.elements.size())
    fetch_for_writing(room_of(participant_, 1 - side_),
                      std::min(elements.size(), most_fetched_bytes));
  // Relaxed: the participant's own flag orders it.
  board_.participants_[participant_].rounds.store(round + 1, std::memory_order_relaxed);
  return true;
}

}  // namespace rondo
