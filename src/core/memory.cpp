#include "core/memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "core/cgroup.hpp"
#include "core/fail.hpp"
#include "core/large_pages.hpp"
#include "core/node_pages.hpp"
#include "core/packed_copies.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

namespace rondo {
namespace {

// Sizes go up in four steps for each doubling: 64, 80, 96, 112, 128, 160 and so on.
constexpr std::size_t capacity_of(std::size_t size_class) {
  return (4 + size_class % 4) << (4 + size_class / 4);
}

constexpr std::size_t size_class_of(std::size_t bytes) {
  if (bytes <= 64) return 0;
  const std::size_t shift = std::bit_width(bytes - 1) - 3U;
  return (shift - 4) * 4 + ((bytes - 1) >> shift) - 3;
}

constexpr std::size_t size_classes = size_class_of(max_tensor_bytes) + 1;

static_assert(size_class_of(65) == 1 && size_class_of(128) == 4 && size_class_of(129) == 5);
static_assert(capacity_of(size_class_of(max_tensor_bytes)) == max_tensor_bytes);

// A device that keeps this much more than it has ever had in use is keeping sizes that have gone
// out of use.
constexpr std::size_t surplus_bytes = std::size_t{32} << 20;

// A block on a chosen node takes one of the 65,530 mappings that a process may have.
constexpr std::size_t least_placed_bytes = std::size_t{2} << 20;

void free_block(void* memory, std::size_t mapped_bytes) noexcept {
  if (mapped_bytes == 0) return ::operator delete(memory, std::align_val_t{Buffer::alignment});
  ASAN_UNPOISON_MEMORY_REGION(memory, mapped_bytes);
  munmap(memory, mapped_bytes);
}

}  // namespace

std::size_t usable_memory(const std::string& root) {
  const std::size_t machine = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) *
                              static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::optional<std::size_t> quota = quota_bytes(root);
  return quota ? std::min(machine, *quota - *quota / 8) : machine;
}

// Without a source, the elements lie straight after it.
class alignas(Buffer::alignment) Memory::Block final : public Buffer {
 public:
  Block(std::shared_ptr<Memory> memory, Shelf& shelf, std::size_t its_class, std::byte* apart,
        std::size_t mapped_bytes) noexcept
      : size_class(its_class),
        memory_(std::move(memory)),
        shelf_(shelf),
        apart_(apart),
        mapped_bytes_(mapped_bytes) {
    if (apart != nullptr) residence_ = memory_->source_->residence();
  }

  std::byte* elements() noexcept {
    return apart_ != nullptr ? apart_ : reinterpret_cast<std::byte*>(this) + sizeof(Block);
  }

  /// AddressSanitizer cannot see that a kept block is free, or where a tensor ends in its block.
  void expose(std::size_t bytes) noexcept {
    if (apart_ != nullptr) return;
    ASAN_POISON_MEMORY_REGION(elements(), capacity_of(size_class));
    ASAN_UNPOISON_MEMORY_REGION(elements(), bytes);
  }

  void destroy() noexcept {
    // Relaxed, as everywhere: the total orders nothing else.
    memory_->held_.fetch_sub(capacity_of(size_class), std::memory_order_relaxed);
    if (apart_ != nullptr) memory_->source_->give_back(apart_);
    const std::size_t mapped_bytes = mapped_bytes_;
    this->~Block();
    free_block(this, mapped_bytes);
  }

  const std::size_t size_class;
  Block* next = nullptr;

 private:
  void recycle() noexcept override { shelf_.take_back(*this); }

  std::shared_ptr<Memory> memory_;
  Shelf& shelf_;
  std::byte* apart_;
  /// 0 if it is from the heap.
  std::size_t mapped_bytes_;
};

Memory::Memory(std::size_t devices, std::size_t limit, std::shared_ptr<BlockSource> source)
    : limit_(limit != 0 ? limit : usable_memory()), source_(std::move(source)) {
  while (shelves_.size() < devices) shelves_.emplace_back(*this);
}

std::size_t Memory::bytes_in_use() noexcept {
  std::size_t total = 0;
  for (Shelf& shelf : shelves_) total += shelf.bytes_in_use();
  return total;
}

void Memory::trim() noexcept {
  for (Shelf& shelf : shelves_) shelf.clear();
}

void Memory::close() noexcept {
  for (Shelf& shelf : shelves_) shelf.clear(true);
}

bool Memory::reserve(std::size_t bytes) noexcept {
  std::size_t held = held_.load(std::memory_order_relaxed);
  while (bytes <= limit_ - held) {
    if (held_.compare_exchange_weak(held, held + bytes, std::memory_order_relaxed)) return true;
  }
  return false;
}

bool Memory::serves_several_nodes(std::size_t node) noexcept {
  const std::uint64_t own = std::uint64_t{1} << (node % 64);
  // Relaxed: it is only a hint.
  return (nodes_.fetch_or(own, std::memory_order_relaxed) & ~own) != 0;
}

Tensor Memory::allocate(const TensorType& type, const std::byte*& wish) {
  Tensor tensor = shelves_[0].allocate(type, wish);
  wish = tensor.data();
  return tensor;
}

Tensor Memory::Shelf::allocate(const TensorType& type, const std::byte* wish) {
  const std::size_t bytes = checked_bytes(type);
  const std::size_t size_class = size_class_of(bytes);
  const std::size_t capacity = capacity_of(size_class);
  std::unique_lock lock(lock_);
  if (free_.empty()) free_.resize(size_classes);
  Block** link = &free_[size_class];
  while (wish != nullptr && *link != nullptr && (*link)->elements() != wish) link = &(*link)->next;
  if (*link == nullptr) link = &free_[size_class];
  Block* block = *link;
  if (block != nullptr) {
    *link = block->next;
    kept_ -= capacity;
  } else {
    const bool has_surplus = kept_ + in_use_ > 2 * most_in_use_ + surplus_bytes;
    lock.unlock();
    if (has_surplus) clear();
    block = &make_block(size_class, type);
    lock.lock();
  }
  in_use_ += capacity;
  most_in_use_ = std::max(most_in_use_, in_use_);
  lock.unlock();
  block->expose(bytes);
  return block->adopt(block->elements(), type);
}

Memory::Block& Memory::Shelf::make_block(std::size_t size_class, const TensorType& type) {
  const std::size_t capacity = capacity_of(size_class);
  // Only what tensors hold may refuse a block. The rest is kept, or another thread is freeing it.
  while (!memory_.reserve(capacity)) {
    const std::size_t in_use = memory_.bytes_in_use();
    if (in_use + capacity > memory_.limit_ && (memory_.source_ || !drop_all_packed())) {
      fail(Code::resource_exhausted,
           "{} needs a block of {} bytes; the memory limit is {}, of which {} are in use",
           to_string(type), capacity, memory_.limit_, in_use);
    }
    memory_.trim();
    std::this_thread::yield();
  }
  BlockSource* const source = memory_.source_.get();
  const std::size_t bytes = sizeof(Block) + (source != nullptr ? 0 : capacity);
  const bool is_placed = node && bytes >= least_placed_bytes && memory_.serves_several_nodes(*node);
  void* const memory =
      is_placed ? map_on_node(bytes, *node)
                : ::operator new(bytes, std::align_val_t{Buffer::alignment}, std::nothrow);
  const std::size_t mapped_bytes = is_placed && memory != nullptr ? bytes : 0;
  try {
    std::byte* const apart =
        memory != nullptr && source != nullptr ? source->obtain(capacity) : nullptr;
    if (memory == nullptr || (source != nullptr && apart == nullptr)) {
      fail(Code::resource_exhausted, "the {} has no memory for {}",
           source != nullptr && source->residence() != nullptr ? "card" : "system",
           to_string(type));
    }
    if (source == nullptr) ask_for_large_pages(memory, capacity);
    return *new (memory) Block(memory_.shared_from_this(), *this, size_class, apart, mapped_bytes);
  } catch (...) {
    free_block(memory, mapped_bytes);
    memory_.held_.fetch_sub(capacity, std::memory_order_relaxed);
    throw;
  }
}

void Memory::Shelf::take_back(Block& block) noexcept {
  block.expose(0);
  {
    const std::lock_guard lock(lock_);
    in_use_ -= capacity_of(block.size_class);
    if (!closed_) {
      kept_ += capacity_of(block.size_class);
      block.next = std::exchange(free_[block.size_class], &block);
      return;
    }
  }
  // This may end the Memory, and this shelf with it.
  block.destroy();
}

void Memory::Shelf::clear(bool for_good) noexcept {
  std::unique_lock lock(lock_);
  closed_ = closed_ || for_good;
  if (free_.empty()) return;
  kept_ = 0;
  std::array<Block*, size_classes> lists{};
  std::swap_ranges(free_.begin(), free_.end(), lists.begin());
  lock.unlock();
  for (Block* block : lists) {
    while (block != nullptr) std::exchange(block, block->next)->destroy();
  }
}

std::size_t Memory::Shelf::bytes_in_use() noexcept {
  const std::lock_guard lock(lock_);
  return in_use_;
}

std::size_t Memory::Shelf::peak_bytes() noexcept {
  const std::lock_guard lock(lock_);
  return most_in_use_;
}

}  // namespace rondo
