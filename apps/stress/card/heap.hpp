// The memory of simulated cards.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <map>
#include <new>
#include <optional>
#include <vector>

namespace rondo::stress {

/// One thread at a time may use it.
class Heap {
 public:
  /// In place of a card, for pinned memory.
  static constexpr int host = -1;

  std::byte* allocate(int card, std::size_t bytes) {
    Block block{card, std::vector<Line>((bytes + sizeof(Line) - 1) / sizeof(Line)), bytes};
    auto* const start = reinterpret_cast<std::byte*>(block.lines.data());
    used_[card] += bytes;
    blocks_.emplace(start, std::move(block));
    poison(start);
    return start;
  }

  /// The memory may be allocated again, though work that is queued may still be using it.
  void forget(std::byte* start) {
    const Block& block = blocks_.at(start);
    used_[block.card] -= block.bytes;
    ++forgotten_;
  }

  /// The block stays poisoned for a while, so that a late read finds no sound data.
  void free(std::byte* start) {
    poison(start);
    --forgotten_;
    freed_.push_back(std::move(blocks_.extract(start).mapped()));
    freed_bytes_ += freed_.back().bytes;
    for (; freed_bytes_ > most_freed_bytes; freed_.pop_front()) freed_bytes_ -= freed_[0].bytes;
  }

  /// A NaN in every float dtype, and not a valid bool.
  void poison(std::byte* start) { std::fill_n(start, blocks_.at(start).bytes, std::byte{0xff}); }

  /// None for memory that is not from here.
  [[nodiscard]] std::optional<int> card_at(const std::byte* address) const {
    const auto next = blocks_.upper_bound(address);
    if (next == blocks_.begin()) return std::nullopt;
    const auto& [start, block] = *std::prev(next);
    return address < start + block.bytes ? std::optional(block.card) : std::nullopt;
  }

  [[nodiscard]] std::size_t used(int card) { return used_[card]; }
  [[nodiscard]] std::size_t live_blocks() const { return blocks_.size() - forgotten_; }

 private:
  static constexpr std::size_t most_freed_bytes = std::size_t{16} << 20;

  struct alignas(64) Line {
    std::byte first;
  };
  struct Block {
    int card;
    std::vector<Line> lines;
    std::size_t bytes;
  };

  std::map<const std::byte*, Block> blocks_;
  std::size_t forgotten_ = 0;
  std::map<int, std::size_t> used_;
  std::deque<Block> freed_;
  std::size_t freed_bytes_ = 0;
};

}  // namespace rondo::stress
