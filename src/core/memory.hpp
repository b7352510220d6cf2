// Allocators for some devices, under one limit.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/buffer.hpp"
#include "core/spin_lock.hpp"

namespace rondo {

/// The machine's memory, or seven eighths of its cgroup's limit if that is less. A process that
/// reaches that limit is killed, and its code, stacks and heap count too. Paths are below `root`.
[[nodiscard]] std::size_t usable_memory(const std::string& root = {});

/// Where blocks come from, if not from the heap. Safe from any thread.
class BlockSource {
 public:
  /// Null if there is no room.
  [[nodiscard]] virtual std::byte* obtain(std::size_t bytes) = 0;
  virtual void give_back(std::byte* block) noexcept = 0;
  /// Null for the host's memory.
  [[nodiscard]] virtual const Residence* residence() const noexcept = 0;

 protected:
  ~BlockSource() = default;
};

/// A freed block is kept by its device for the next tensor of about that size, so a warm run asks
/// nothing of the system. Each block shares the ownership of this object, which lets a tensor
/// outlive its runtime. Safe from any thread.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  /// A limit of 0 is `usable_memory`.
  Memory(std::size_t devices, std::size_t limit, std::shared_ptr<BlockSource> source = {});

  [[nodiscard]] Allocator& allocator(std::size_t device) noexcept { return shelves_[device]; }

  /// From the first device. If a block that is kept lies at `wish` it is that one, and otherwise
  /// `wish` is moved to the one that it is.
  [[nodiscard]] Tensor allocate(const TensorType& type, const std::byte*& wish);

  /// Before its first allocation, gives a device a NUMA node for its large blocks. That holds only
  /// once devices of two nodes have asked for such blocks, since one that works alone has its
  /// kernels run on every node. Other blocks lie where they are first written.
  void prefer_node(std::size_t device, std::size_t node) noexcept { shelves_[device].node = node; }

  [[nodiscard]] std::size_t limit() const noexcept { return limit_; }
  /// The bytes that tensors hold now.
  [[nodiscard]] std::size_t bytes_in_use() noexcept;
  /// The most that one device's have held.
  [[nodiscard]] std::size_t peak_bytes(std::size_t device) noexcept {
    return shelves_[device].peak_bytes();
  }

  /// Frees what is kept.
  void trim() noexcept;
  /// Frees what is kept, and keeps nothing from now on. The owner must call it.
  void close() noexcept;

 private:
  class Block;

  class alignas(Buffer::alignment) Shelf final : public Allocator {
   public:
    explicit Shelf(Memory& memory) noexcept : memory_(memory) {}

    Tensor allocate(const TensorType& type) override { return allocate(type, nullptr); }
    Tensor allocate(const TensorType& type, const std::byte* wish);
    void take_back(Block& block) noexcept;
    void clear(bool for_good = false) noexcept;
    [[nodiscard]] std::size_t bytes_in_use() noexcept;
    [[nodiscard]] std::size_t peak_bytes() noexcept;

    std::optional<std::size_t> node;

   private:
    Block& make_block(std::size_t size_class, const TensorType& type);

    Memory& memory_;
    SpinLock lock_;
    bool closed_ = false;
    std::size_t in_use_ = 0;
    std::size_t most_in_use_ = 0;
    std::size_t kept_ = 0;
    /// By size class. Empty until it is first used, which that of another process's device never
    /// is.
    std::vector<Block*> free_;
  };

  /// Counts that many bytes as held, if the limit allows.
  bool reserve(std::size_t bytes) noexcept;

  /// Notes that a device of that node asks, and gives whether one of another node has.
  bool serves_several_nodes(std::size_t node) noexcept;

  std::size_t limit_;
  std::shared_ptr<BlockSource> source_;
  /// In use or kept, by all devices.
  std::atomic<std::size_t> held_ = 0;
  /// A bit for each node that has asked, by its number modulo 64.
  std::atomic<std::uint64_t> nodes_ = 0;
  std::deque<Shelf> shelves_;
};

}  // namespace rondo
