// A queue of records from one process to another, with one writer and one reader and no lock.
//
// A record starts a cache line with a word that says what follows, and that is zero until all of it
// has been written. So the reader waits on the very line that brings a short record. Records fill a
// chain of the writer's blocks. While the reader keeps up, two blocks take turns, as in a ring;
// otherwise the chain grows, so the writer never waits, and what it wrote outlives it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cluster/shared_memory/block_pool.hpp"

namespace rondo {

struct QueueRecord {
  /// The kind means nothing to the queue.
  std::uint8_t kind = 0;
  std::string_view bytes;
};

/// One thread at a time may use it.
class QueueWriter {
 public:
  /// The blocks must be two cache lines or more, and whole lines.
  explicit QueueWriter(BlockPool& blocks);

  /// Where the reader starts.
  [[nodiscard]] std::uint64_t start() const noexcept { return start_; }
  /// The record may have any length. It is published by a sequentially consistent store.
  void write(const QueueRecord& record);

 private:
  void use_block(const BlockPool::Block& block) noexcept;

  BlockPool& blocks_;
  std::uint64_t start_ = 0;
  std::byte* next_ = nullptr;
  /// The block's last line, which is kept for the link to the next block.
  std::byte* last_line_ = nullptr;
};

/// One thread at a time may use it.
class QueueReader {
 public:
  /// `file` is the writer's.
  QueueReader(SharedFile& file, std::uint64_t start);

  /// Whether nothing more has been written, by a sequentially consistent load.
  [[nodiscard]] bool is_empty() const noexcept;
  /// The record's bytes last until the next call.
  [[nodiscard]] std::optional<QueueRecord> read();

 private:
  SharedFile& file_;
  std::byte* block_;
  std::byte* next_;
  /// The pieces so far of a record that is longer than a block, and the last such that was whole.
  std::string pieces_;
  std::string joined_;
};

}  // namespace rondo
