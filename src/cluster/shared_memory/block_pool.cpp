#include "cluster/shared_memory/block_pool.hpp"

#include <sys/mman.h>

#include <atomic>

namespace rondo {
namespace {

// Each look at a flag may miss the cache. The rest get their turn at the next call.
constexpr std::size_t most_futile_looks = 8;

std::atomic_ref<bool> is_lent(const std::byte* data) {
  return std::atomic_ref(*reinterpret_cast<bool*>(const_cast<std::byte*>(data) - cache_line_bytes));
}

}  // namespace

BlockPool::Block BlockPool::lend() {
  const std::lock_guard lock(mutex_);
  collect_returned();
  if (spare_.empty()) {
    const std::uint64_t offset = file_.allocate(cache_line_bytes + block_bytes_) + cache_line_bytes;
    spare_.push_back({offset, file_.at(offset)});
  }
  lent_.push_back(spare_.back());
  spare_.pop_back();
  if (spare_with_pages_ > 0) --spare_with_pages_;
  // Relaxed: the record that tells the borrower of the block publishes this too.
  is_lent(lent_.back().data).store(true, std::memory_order_relaxed);
  return lent_.back();
}

void BlockPool::collect() {
  const std::lock_guard lock(mutex_);
  collect_returned();
}

void BlockPool::collect_returned() {
  for (std::size_t left = lent_.size(), futile = 0; left > 0 && futile < most_futile_looks;
       --left) {
    const Block block = lent_.front();
    // The acquire pairs with the release in give_back.
    if (is_lent(block.data).load(std::memory_order_acquire)) {
      lent_.push_back(block);
      ++futile;
    } else if (spare_with_pages_ < most_spare_) {
      spare_.push_back(block);
      ++spare_with_pages_;
    } else {
      spare_.push_front(block);
      madvise(block.data - cache_line_bytes, cache_line_bytes + block_bytes_, MADV_REMOVE);
    }
    lent_.pop_front();
  }
}

void BlockPool::give_back(const std::byte* data) noexcept {
  is_lent(data).store(false, std::memory_order_release);
}

}  // namespace rondo
