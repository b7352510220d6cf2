// A count that many threads change, kept in several cache lines so that they seldom share one.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

namespace rondo {

/// Sequentially consistent. The count is the sum of its stripes.
class StripedCount {
 public:
  using Stripe = std::atomic<std::ptrdiff_t>;

  /// The calling thread always gets the same one. Threads take the stripes in turn.
  [[nodiscard]] Stripe& own() noexcept {
    static constinit std::atomic<std::size_t> threads = 0;
    // Relaxed: only the number matters.
    thread_local const std::size_t thread = threads.fetch_add(1, std::memory_order_relaxed);
    return lines_[thread % lines_.size()].stripe;
  }

  /// This call looks at one stripe after another, so it is exact only while none changes.
  [[nodiscard]] bool is_zero() const noexcept {
    return std::ranges::all_of(lines_, [](const Line& line) { return line.stripe == 0; });
  }

 private:
  struct alignas(64) Line {
    Stripe stripe = 0;
  };

  std::array<Line, 128> lines_{};
};

}  // namespace rondo
