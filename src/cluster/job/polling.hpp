// Looking again and again for what nothing announces, until a time limit.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/time.hpp"

namespace rondo {

class Polling {
 public:
  explicit Polling(double seconds) noexcept
      : limit_(start_ + to_duration(seconds > 0 ? seconds : 0)) {}

  [[nodiscard]] bool is_over() const noexcept { return std::chrono::steady_clock::now() >= limit_; }

  /// How long to wait before the next look. It grows with the time spent, and is 0 at the limit.
  [[nodiscard]] Duration interval() const noexcept {
    const Instant now = std::chrono::steady_clock::now();
    const auto grown = std::clamp<Duration>((now - start_) / 8, std::chrono::microseconds(200),
                                            std::chrono::milliseconds(50));
    return std::clamp(limit_ - now, Duration::zero(), grown);
  }

  /// Sleeps for an interval, or gives false if the time is over.
  [[nodiscard]] bool pause() const {
    if (is_over()) return false;
    std::this_thread::sleep_for(interval());
    return true;
  }

 private:
  Instant start_ = std::chrono::steady_clock::now();
  Instant limit_;
};

}  // namespace rondo
