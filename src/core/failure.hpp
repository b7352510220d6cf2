// What the copies of a Status share: its message, and what is known of the failure behind it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "rondo/status.hpp"

namespace rondo {

struct detail::Failure {
  /// How far the news has got. A callback may only be passing it on to another future.
  enum class Reading : std::uint8_t { unread, read_by_callback, read };

  explicit Failure(std::string text) noexcept : message(std::move(text)) {}

  /// The failure of which `status` is a wording. Null for success.
  [[nodiscard]] static const std::shared_ptr<Failure>& behind(const Status& status) noexcept {
    return status.failure_ && status.failure_->origin ? status.failure_->origin : status.failure_;
  }
  /// Makes a new status into another wording of `cause`.
  static void derive(Status& status, const Status& cause) noexcept {
    status.failure_->origin = behind(cause);
  }

  const std::string message;
  /// The first wording, if this is a later one. Only the first uses the members below.
  std::shared_ptr<Failure> origin;
  std::atomic<Reading> reading = Reading::unread;
  /// Shared by the futures that hold the failure; see failure_log.hpp, whose mutex guards it.
  std::weak_ptr<void> watch;
};

}  // namespace rondo
