#include "cluster/shared_memory/queue.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "core/shared.hpp"

namespace rondo {
namespace {

constexpr std::size_t lines_ahead = 4;

enum class Form : std::uint8_t {
  unwritten,
  /// A whole record, or the last piece of one.
  whole,
  piece,
  /// The offset of the next block.
  link,
};

struct RecordHead {
  Form form = Form::unwritten;
  std::uint8_t kind = 0;
  std::uint16_t unused = 0;
  std::uint32_t bytes = 0;
};

std::atomic_ref<std::uint64_t> head_at(std::byte* line) {
  return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(line));
}

std::size_t room_for(std::size_t bytes) {
  return (sizeof(RecordHead) + bytes + cache_line_bytes - 1) / cache_line_bytes * cache_line_bytes;
}

// `following` is where the reader goes next, and may hold anything from the block's last use.
void publish(std::byte* line, RecordHead head, const void* bytes, std::byte* following) {
  // Relaxed: the store below orders it.
  head_at(following).store(0, std::memory_order_relaxed);
  if (head.bytes > 0) std::memcpy(line + sizeof head, bytes, head.bytes);
  head_at(line).store(std::bit_cast<std::uint64_t>(head));
}

}  // namespace

QueueWriter::QueueWriter(BlockPool& blocks) : blocks_(blocks) {
  const BlockPool::Block first = blocks_.lend();
  head_at(first.data).store(0);
  start_ = first.offset;
  use_block(first);
}

void QueueWriter::use_block(const BlockPool::Block& block) noexcept {
  next_ = block.data;
  last_line_ = block.data + blocks_.block_bytes() - cache_line_bytes;
}

void QueueWriter::write(const QueueRecord& record) {
  const std::size_t longest = blocks_.block_bytes() - cache_line_bytes - sizeof(RecordHead);
  std::string_view rest = record.bytes;
  do {
    const std::size_t bytes = std::min(rest.size(), longest);
    if (std::cmp_greater(room_for(bytes), last_line_ - next_)) {
      const BlockPool::Block block = blocks_.lend();
      publish(next_, {.form = Form::link, .bytes = sizeof block.offset}, &block.offset, block.data);
      use_block(block);
    }
    const RecordHead head{.form = bytes == rest.size() ? Form::whole : Form::piece,
                          .kind = record.kind,
                          .bytes = static_cast<std::uint32_t>(bytes)};
    publish(next_, head, rest.data(), next_ + room_for(bytes));
    next_ += room_for(bytes);
    rest.remove_prefix(bytes);
  } while (!rest.empty());
  // The reader is looking at the next line. Those after it are still in its cache from the block's
  // last use, and can leave that now, in place of while it waits for the next record.
  fetch_for_writing(
      next_ + cache_line_bytes,
      std::min(lines_ahead * cache_line_bytes, static_cast<std::size_t>(last_line_ - next_)));
}

QueueReader::QueueReader(SharedFile& file, std::uint64_t start)
    : file_(file), block_(file.at(start)), next_(block_) {}

bool QueueReader::is_empty() const noexcept { return head_at(next_).load() == 0; }

std::optional<QueueRecord> QueueReader::read() {
  if (!joined_.empty()) std::string().swap(joined_);
  while (true) {
    // The acquire pairs with the last store in publish.
    const auto head = std::bit_cast<RecordHead>(head_at(next_).load(std::memory_order_acquire));
    if (head.form == Form::unwritten) return std::nullopt;
    const std::string_view bytes(reinterpret_cast<const char*>(next_ + sizeof head), head.bytes);
    if (head.form == Form::link) {
      std::uint64_t offset = 0;
      std::memcpy(&offset, bytes.data(), sizeof offset);
      next_ = file_.at(offset);
      BlockPool::give_back(std::exchange(block_, next_));
      continue;
    }
    next_ += room_for(bytes.size());
    // The writer has cleared that line, which can cross over while this record is acted on.
    __builtin_prefetch(next_);
    if (head.form == Form::whole && pieces_.empty()) return QueueRecord{head.kind, bytes};
    pieces_ += bytes;
    if (head.form == Form::piece) continue;
    joined_.swap(pieces_);
    return QueueRecord{head.kind, joined_};
  }
}

}  // namespace rondo
