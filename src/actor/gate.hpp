// Counts the work that is inside, so that a shutdown can refuse more and wait for the rest.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>

#include "rondo/future.hpp"

namespace rondo {

/// Safe from any thread. Sequentially consistent: all that was done inside comes before `emptied`.
class Gate {
 public:
  /// False once it is closed.
  [[nodiscard]] bool enter() noexcept {
    std::size_t state = state_.load();
    while ((state & closed) == 0 && !state_.compare_exchange_weak(state, state + one)) {
    }
    return (state & closed) == 0;
  }
  void leave() noexcept {
    if (state_.fetch_sub(one) == one + closed) emptied_->set_value();
  }

  /// Call it once.
  void close(Promise<void> emptied) {
    emptied_ = std::move(emptied);
    if (state_.fetch_or(closed) == 0) emptied_->set_value();
  }
  [[nodiscard]] bool is_closed() const noexcept { return (state_.load() & closed) != 0; }

 private:
  static constexpr std::size_t closed = 1;
  static constexpr std::size_t one = 2;

  std::atomic<std::size_t> state_ = 0;
  std::optional<Promise<void>> emptied_;
};

}  // namespace rondo
