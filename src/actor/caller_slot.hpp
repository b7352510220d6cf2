// The one place in the pool for a caller that waits. TBB would block a second caller until the
// first one's wait ended, however late that is, so the others sleep here.
#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <condition_variable>
#include <mutex>

#include "rondo/future_core.hpp"

namespace rondo {

/// A sleeper takes over when the holder leaves. Safe from any thread.
class CallerSlot {
 public:
  /// Returns true with the slot, or false once the future is ready.
  [[nodiscard]] bool take_unless_ready(detail::FutureCore& future);
  void leave() noexcept;

 private:
  struct Sleeper : detail::FutureCore::Listener, boost::intrusive::list_base_hook<> {
    CallerSlot* slot = nullptr;
    std::condition_variable woken;
    bool is_ready = false;
  };

  /// Sequentially consistent: either a leaver sees a sleeper, or that sees the slot free.
  std::atomic<bool> is_taken_ = false;
  std::atomic<std::size_t> sleeping_ = 0;
  /// Guards the sleepers.
  std::mutex mutex_;
  boost::intrusive::list<Sleeper> sleepers_;
};

}  // namespace rondo
