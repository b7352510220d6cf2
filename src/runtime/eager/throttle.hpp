// Holding back a host that makes eager calls faster than the devices carry them out. A pending call
// keeps its inputs, so those are counted against the memory limit.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "core/logger.hpp"
#include "core/memory.hpp"
#include "core/time.hpp"
#include "core/waiter.hpp"

namespace rondo {

/// Safe from any thread.
class Throttle {
 public:
  struct Load {
    std::size_t bytes = 0;
    /// Whether the call meets others by key, and so may wait for one that the host has yet to make.
    bool has_keys = false;
  };

  Throttle(Memory& memory, const Logger& logger, std::shared_ptr<detail::Waiter> waiter,
           Duration stall_after)
      : memory_(memory), logger_(logger), waiter_(std::move(waiter)), stall_after_(stall_after) {}

  /// Waits, where this thread may, until the call fits beside those that are pending.
  void wait_for_room(const Load& load);
  void add(const Load& load) noexcept;
  void remove(const Load& load) noexcept;

 private:
  /// Settles when a call next ends.
  Future<void> next_end();

  Memory& memory_;
  const Logger& logger_;
  std::shared_ptr<detail::Waiter> waiter_;
  Duration stall_after_;
  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<std::size_t> calls_with_keys_ = 0;
  /// What is allowed beyond the room, until nothing is pending.
  std::atomic<std::size_t> grace_ = 0;
  std::atomic<bool> is_awaited_ = false;
  std::mutex mutex_;
  std::vector<Promise<void>> waits_;
};

}  // namespace rondo
