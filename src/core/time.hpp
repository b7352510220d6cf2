// Moments and lengths of time.
#pragma once

#include <algorithm>
#include <chrono>

namespace rondo {

using Instant = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

/// Held to some decades, so that adding it to the present cannot overflow.
inline Duration to_duration(double seconds) noexcept {
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(seconds, 1e9)));
}

inline double to_seconds(Duration duration) noexcept {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace rondo
