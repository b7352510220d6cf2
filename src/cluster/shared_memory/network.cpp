// A Network among the processes of one host. Each has a file of shared memory, and in it a queue to
// each peer. A message is a record in that queue. Data is copied to a block of the sender's, which
// a record tells the receiver of; the receiver copies from the block, or borrows it.
// It then keeps the block for its own next chunk to that peer, since its cache has those lines.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ctime>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "cluster/peers.hpp"
#include "cluster/shared_memory/doorbell.hpp"
#include "cluster/shared_memory/handshake.hpp"
#include "cluster/shared_memory/queue.hpp"
#include "cluster/shared_memory/unread_flags.hpp"
#include "cluster/wire.hpp"
#include "core/fail.hpp"
#include "core/spin_lock.hpp"
#include "core/waiter.hpp"

namespace rondo {
namespace {

constexpr std::size_t shared_chunk_bytes = std::size_t{256} << 10;
// While no more chunks than this have yet to be taken, a send ends at once. Otherwise it ends when
// the receiver takes its chunk, which keeps a sender from running far ahead.
constexpr std::size_t most_eager_chunks = 4;
constexpr std::size_t most_spare_chunks = 32;
// A reduction answers two chunks of each peer at a time. A cache holds only a few.
constexpr std::size_t kept_blocks_a_peer = 2;
constexpr std::size_t most_kept_blocks = 8;
constexpr std::int64_t milliseconds_between_looks = 10;
// A peer that writes without a pause must not keep a poll from ending.
constexpr int most_records_a_poll = 1024;
// With no more peers than this, a poll reads every queue. A flag costs each message a cache miss.
constexpr std::size_t most_peers_without_flags = 8;

// Two blocks a peer are in use, so many peers get shorter ones.
std::size_t queue_block_bytes(std::size_t peers) {
  return (std::size_t{peers <= 16 ? 32U : 8U} << 10) - cache_line_bytes;
}

// This clock moves only every few milliseconds, and takes next to no time to read.
std::int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

enum class Notice : std::uint8_t {
  message,
  /// A `Chunk`.
  chunk,
  /// A `Chunk`, back from the process where it has met its receive.
  chunk_taken,
  /// The writer's network has been destroyed.
  closing,
};

struct Chunk {
  std::uint64_t offset = 0;
  /// The process in whose file the block lies: the sender or the receiver.
  std::size_t maker = 0;
  std::uint32_t bytes = 0;
  std::uint32_t tag = 0;
  /// The owner of the send, if that has yet to end. Only the sender can follow it.
  void* awaited_by = nullptr;
};

/// A block that this process may read and write, and may send a chunk in to `peer`.
struct ChunkBlock {
  std::size_t peer = 0;
  std::size_t maker = 0;
  std::uint64_t offset = 0;
  std::byte* data = nullptr;
};

struct Receive {
  std::uint32_t tag = 0;
  /// Where to copy the chunk, or else where to put its address.
  std::span<std::byte> data;
  const std::byte** place = nullptr;
  void* owner = nullptr;
};

template <class T>
std::string_view bytes_of_value(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

struct HostPeer {
  HostPeer(std::size_t its_process, const QueueWriter& to_it, Handover handover,
           std::uint64_t flags_offset, std::size_t flags)
      : process(its_process),
        file(std::move(handover.memory)),
        doorbell(file, std::move(handover.doorbell)),
        unread(file.at(flags_offset), flags),
        writer(to_it),
        reader(file, handover.queue) {}

  std::size_t process;
  SharedFile file;
  Doorbell doorbell;
  UnreadFlags unread;
  /// Guards the writer.
  SpinLock lock{};
  QueueWriter writer;
  /// Nothing is written to a peer that is lost.
  std::atomic<bool> is_lost = false;

  // Only whoever is polling touches these.
  QueueReader reader;
  bool has_closed = false;

  /// The chunks that have not met yet, oldest first. The network's mutex guards them.
  std::vector<Chunk> chunks;
  std::vector<Receive> receives;
};

class SharedMemoryNetwork final : public Network {
 public:
  explicit SharedMemoryNetwork(const Peers& peers)
      : process_(peers.process),
        has_flags_(peers.reached.size() > most_peers_without_flags),
        by_place_(peers.reached.size() + 1),
        place_(static_cast<std::size_t>(std::ranges::lower_bound(peers.reached, process_) -
                                        peers.reached.begin())),
        queue_blocks_(file_, queue_block_bytes(peers.reached.size()), peers.reached.size() + 32),
        by_process_(peers.processes),
        most_kept_(std::min(kept_blocks_a_peer * peers.reached.size(), most_kept_blocks)) {
    kept_.reserve(most_kept_);
    std::vector<QueueWriter> writers;
    std::vector<std::uint64_t> starts;
    while (writers.size() < peers.reached.size())
      starts.push_back(writers.emplace_back(queue_blocks_).start());
    std::vector<Handover> handovers =
        shake_hands(peers, file_.descriptor(), doorbell_.descriptor(), starts, exits_);
    for (std::size_t place = 0; place < handovers.size(); ++place) {
      const std::size_t process = peers.reached[place];
      by_process_.at(process) = std::make_unique<HostPeer>(
          process, writers[place], std::move(handovers[place]), flags_offset_, by_place_.size());
      by_place_[place < place_ ? place : place + 1] = by_process_[process].get();
      living_.push_back(by_process_[process].get());
    }
  }

  ~SharedMemoryNetwork() override {
    for (HostPeer* peer : living_) {
      try {
        write(*peer, Notice::closing, {});
      } catch (...) {
        // The failure is ignored: the peer learns of it when this process ends.
      }
    }
  }

  [[nodiscard]] std::size_t process() const noexcept override { return process_; }
  [[nodiscard]] std::size_t processes() const noexcept override { return by_process_.size(); }
  [[nodiscard]] std::vector<std::uint32_t> hosts() const override {
    const bool reaches_all = std::count(by_process_.begin(), by_process_.end(), nullptr) == 1;
    return std::vector<std::uint32_t>(reaches_all ? processes() : 0);
  }
  [[nodiscard]] std::uint32_t tag_count() const noexcept override { return 1U << 31; }
  [[nodiscard]] std::size_t chunk_bytes() const noexcept override { return shared_chunk_bytes; }
  [[nodiscard]] bool shares_memory(std::size_t /*process*/) const noexcept override { return true; }

  void send(std::size_t to, std::string_view message) override {
    write(*by_process_[to], Notice::message, message);
    // Most heartbeats are empty. They give an idle process the occasion to free what a burst took.
    if (!message.empty()) return;
    queue_blocks_.collect();
    chunks_.collect();
  }

  void send_data(std::size_t to, std::uint32_t tag, std::span<const std::byte> data,
                 void* owner) override {
    check_not_forked();
    if (data.size() > shared_chunk_bytes)
      fail(Code::internal, "a chunk of {} bytes is too long", data.size());
    const ChunkBlock block = block_for(to);
    if (!data.empty()) std::memcpy(block.data, data.data(), data.size());
    const bool is_eager = ++untaken_chunks_ <= most_eager_chunks;
    const Chunk chunk{block.offset, block.maker, static_cast<std::uint32_t>(data.size()), tag,
                      is_eager ? nullptr : owner};
    write(*by_process_[to], Notice::chunk, bytes_of_value(chunk));
    if (!is_eager) return;
    const std::lock_guard lock(mutex_);
    add_ending({.receive = {.owner = owner}});
  }

  void receive_data(std::size_t from, std::uint32_t tag, std::span<std::byte> data,
                    void* owner) override {
    post(*by_process_[from], {.tag = tag, .data = data, .owner = owner});
  }
  void borrow_data(std::size_t from, std::uint32_t tag, const std::byte*& place,
                   void* owner) override {
    post(*by_process_[from], {.tag = tag, .place = &place, .owner = owner});
  }
  void return_data(std::size_t /*from*/, const std::byte* place) noexcept override {
    if (forks_ != fork_count()) return;
    const std::lock_guard lock(mutex_);
    const auto block = std::ranges::find(borrowed_, place, &ChunkBlock::data);
    keep(*block);
    borrowed_.erase(block);
  }

  [[nodiscard]] std::byte* window_of(std::size_t process) override {
    if (process == process_) return file_.at(window_offset_);
    return by_process_[process] ? by_process_[process]->file.at(window_offset_) : nullptr;
  }

  bool poll(Listener& listener) override {
    check_not_forked();
    if (const std::int64_t now = coarse_milliseconds(); now >= next_look_) {
      next_look_ = now + milliseconds_between_looks;
      exits_.look();
    }
    bool has_news = read_queues(listener);
    has_news = end_transfers(listener) || has_news;
    return tell_of_losses(listener) || has_news;
  }

  [[nodiscard]] std::vector<int> descriptors() const override {
    return {doorbell_.descriptor(), exits_.descriptor()};
  }
  bool arm() override {
    check_not_forked();
    doorbell_.arm();
    exits_.look();
    if (!has_endings_ && !has_untold_losses() && !has_unread()) return true;
    doorbell_.disarm();
    return false;
  }
  void disarm() noexcept override {
    if (forks_ == fork_count()) doorbell_.disarm();
  }

  [[nodiscard]] bool has_exited(std::size_t process) const noexcept override {
    return std::ranges::count(exits_.ended(), process) > 0;
  }

  // No peer touches any memory but the shared files, so there is none to keep.
  void abandon(std::vector<std::shared_ptr<void>> /*memory*/) noexcept override {
    const std::lock_guard lock(mutex_);
    is_abandoned_ = true;
  }

 private:
  /// A send, or a receive with its chunk, whose owner is to be told at the next poll.
  struct Ending {
    HostPeer* sender = nullptr;
    Chunk chunk;
    Receive receive;
  };

  // A child has its parent's queues, and would spoil them.
  void check_not_forked() const {
    if (forks_ != fork_count()) throw Error(forked_child());
  }

  void write(HostPeer& peer, Notice notice, std::string_view bytes, bool wakes = true) {
    check_not_forked();
    if (peer.is_lost) return;
    {
      const std::lock_guard lock(peer.lock);
      peer.writer.write({static_cast<std::uint8_t>(notice), bytes});
    }
    if (has_flags_) peer.unread.raise(place_);
    if (wakes) peer.doorbell.ring_if_armed();
  }

  void post(HostPeer& peer, const Receive& receive) {
    check_not_forked();
    const std::lock_guard lock(mutex_);
    const auto chunk = std::ranges::find(peer.chunks, receive.tag, &Chunk::tag);
    if (chunk == peer.chunks.end()) return peer.receives.push_back(receive);
    add_ending({&peer, *chunk, receive});
    peer.chunks.erase(chunk);
  }

  void on_chunk(HostPeer& peer, const Chunk& chunk) {
    const std::lock_guard lock(mutex_);
    const auto receive = std::ranges::find(peer.receives, chunk.tag, &Receive::tag);
    if (receive == peer.receives.end()) return peer.chunks.push_back(chunk);
    add_ending({&peer, chunk, *receive});
    peer.receives.erase(receive);
  }

  void on_chunk_taken(const Chunk& chunk) {
    --untaken_chunks_;
    if (chunk.awaited_by == nullptr) return;
    const std::lock_guard lock(mutex_);
    add_ending({.receive = {.owner = chunk.awaited_by}});
  }

  // The caller holds the mutex.
  void add_ending(const Ending& ending) {
    endings_.push_back(ending);
    has_endings_ = true;
    doorbell_.ring_if_armed();
  }

  [[nodiscard]] bool has_unread() const noexcept {
    if (has_flags_) return unread_.is_any_raised();
    return !std::ranges::all_of(living_,
                                [](const HostPeer* peer) { return peer->reader.is_empty(); });
  }

  bool read_queues(Listener& listener) {
    bool has_news = false;
    if (!has_flags_) {
      for (HostPeer* peer : living_) has_news = read_from(*peer, listener) || has_news;
      return has_news;
    }
    unread_.take([&](std::size_t place) {
      HostPeer& peer = *by_place_[place];
      if (peer.is_lost) return;
      has_news = read_from(peer, listener) || has_news;
      if (!peer.reader.is_empty()) unread_.raise(place);
    });
    return has_news;
  }

  bool read_from(HostPeer& peer, Listener& listener) {
    for (int count = 0; count < most_records_a_poll; ++count) {
      const std::optional<QueueRecord> record = peer.reader.read();
      if (!record) return count > 0;
      switch (static_cast<Notice>(record->kind)) {
        case Notice::message:
          listener.on_message(peer.process, record->bytes);
          break;
        case Notice::chunk:
          on_chunk(peer, WireReader(record->bytes).take<Chunk>());
          break;
        case Notice::chunk_taken:
          on_chunk_taken(WireReader(record->bytes).take<Chunk>());
          break;
        case Notice::closing:
          peer.has_closed = true;
          closed_.push_back(&peer);
          break;
      }
    }
    return true;
  }

  // The listener posts more, so it is called outside the mutex.
  bool end_transfers(Listener& listener) {
    if (!has_endings_) return false;
    ending_now_.clear();
    {
      const std::lock_guard lock(mutex_);
      ending_now_.swap(endings_);
      has_endings_ = false;
      if (is_abandoned_) return false;
    }
    for (const Ending& ending : ending_now_) {
      if (ending.sender != nullptr) take_chunk(*ending.sender, ending.chunk, ending.receive);
      listener.on_carried(ending.receive.owner);
    }
    return true;
  }

  void take_chunk(HostPeer& sender, const Chunk& chunk, const Receive& receive) {
    if (receive.place == nullptr && chunk.bytes != receive.data.size())
      fail(Code::internal, "a send and its receive differ in length");
    SharedFile& file = chunk.maker == process_ ? file_ : sender.file;
    const ChunkBlock block{sender.process, chunk.maker, chunk.offset, file.at(chunk.offset)};
    write(sender, Notice::chunk_taken, bytes_of_value(chunk), chunk.awaited_by != nullptr);
    if (!receive.data.empty()) std::memcpy(receive.data.data(), block.data, chunk.bytes);
    const std::lock_guard lock(mutex_);
    if (receive.place == nullptr) return keep(block);
    borrowed_.push_back(block);
    *receive.place = block.data;
  }

  // The caller holds the mutex.
  void keep(const ChunkBlock& block) noexcept {
    if (kept_.size() == most_kept_) {
      BlockPool::give_back(kept_.front().data);
      kept_.erase(kept_.begin());
    }
    kept_.push_back(block);
  }

  ChunkBlock block_for(std::size_t to) {
    {
      const std::lock_guard lock(mutex_);
      for (auto kept = kept_.end(); kept != kept_.begin();) {
        if ((--kept)->peer != to) continue;
        const ChunkBlock block = *kept;
        kept_.erase(kept);
        return block;
      }
    }
    const BlockPool::Block fresh = chunks_.lend();
    return {to, process_, fresh.offset, fresh.data};
  }

  [[nodiscard]] bool has_untold_losses() const noexcept {
    return told_exits_ < exits_.ended().size() || !closed_.empty();
  }

  // Exits go first and in their order, since the later losses often follow from the first.
  bool tell_of_losses(Listener& listener) {
    if (!has_untold_losses()) return false;
    for (; told_exits_ < exits_.ended().size(); ++told_exits_)
      tell_of_loss(*by_process_[exits_.ended()[told_exits_]], listener);
    for (HostPeer* peer : std::exchange(closed_, {})) tell_of_loss(*peer, listener);
    return true;
  }

  void tell_of_loss(HostPeer& peer, Listener& listener) {
    if (peer.is_lost.exchange(true)) return;
    while (read_from(peer, listener)) continue;
    end_transfers(listener);
    std::erase(living_, &peer);
    listener.on_lost(peer.process,
                     peer.has_closed ? "has ended its runtime" : "has exited or been killed");
  }

  std::size_t process_;
  bool has_flags_;
  /// The processes of this host in order, with null at this one's place.
  std::vector<HostPeer*> by_place_;
  std::size_t place_;
  std::size_t forks_ = fork_count();
  SharedFile file_;
  Doorbell doorbell_ = Doorbell::make(file_);
  // Every process makes the same first allocations, so these two offsets hold in its file too.
  std::uint64_t flags_offset_ = file_.allocate(UnreadFlags::bytes_for(by_place_.size()));
  std::uint64_t window_offset_ = file_.allocate(window_bytes);
  UnreadFlags unread_{file_.at(flags_offset_), by_place_.size()};
  BlockPool queue_blocks_;
  BlockPool chunks_{file_, shared_chunk_bytes, most_spare_chunks};
  /// Null for those that this network does not reach.
  std::vector<std::unique_ptr<HostPeer>> by_process_;
  std::size_t most_kept_;
  std::atomic<std::size_t> untaken_chunks_ = 0;

  // Only whoever is polling touches these.
  std::vector<HostPeer*> living_;
  std::vector<HostPeer*> closed_;
  ExitWatch exits_;
  std::size_t told_exits_ = 0;
  std::int64_t next_look_ = 0;
  std::vector<Ending> ending_now_;

  std::atomic<bool> has_endings_ = false;
  /// Guards the rest.
  std::mutex mutex_;
  std::vector<Ending> endings_;
  std::vector<ChunkBlock> borrowed_;
  /// The blocks that have been read, oldest first.
  std::vector<ChunkBlock> kept_;
  bool is_abandoned_ = false;
};

}  // namespace

std::unique_ptr<Network> join_shared_memory(const Peers& peers) {
  return std::make_unique<SharedMemoryNetwork>(peers);
}

}  // namespace rondo
