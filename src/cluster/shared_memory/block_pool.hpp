// Blocks of shared memory, which a process fills and lends to a peer. The peer returns one by
// clearing a flag in the cache line before its data, so returning takes no message.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>

#include "cluster/shared_memory/shared_file.hpp"

namespace rondo {

inline constexpr std::size_t cache_line_bytes = 64;

/// The blocks of one length. Safe from any thread.
class BlockPool {
 public:
  struct Block {
    /// Of the data, in the file.
    std::uint64_t offset = 0;
    std::byte* data = nullptr;
  };

  /// Returned blocks beyond `most_spare` give their pages back to the system.
  BlockPool(SharedFile& file, std::size_t block_bytes, std::size_t most_spare) noexcept
      : file_(file), block_bytes_(block_bytes), most_spare_(most_spare) {}

  [[nodiscard]] std::size_t block_bytes() const noexcept { return block_bytes_; }

  /// Lending never waits: the pool grows instead. The data starts a cache line, and may hold
  /// anything.
  [[nodiscard]] Block lend();
  /// Looks for blocks that have been returned. `lend` does this too.
  void collect();
  /// For whichever process has used the block last, with its own address of the data.
  static void give_back(const std::byte* data) noexcept;

 private:
  void collect_returned();

  SharedFile& file_;
  std::size_t block_bytes_;
  std::size_t most_spare_;
  /// Guards the rest.
  std::mutex mutex_;
  std::deque<Block> lent_;
  /// The blocks with pages come last, and the very last is the most likely to be in a cache.
  std::deque<Block> spare_;
  std::size_t spare_with_pages_ = 0;
};

}  // namespace rondo
