// What the copies of a Status share: its message, and what is known of the failure behind it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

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
    if (!cause.failure_) return;
    status.failure_->on_throw = cause.failure_->on_throw;
    status.failure_->lost_ranks = cause.failure_->lost_ranks;
  }
  /// Null for success.
  [[nodiscard]] static Failure* of(const Status& status) noexcept { return status.failure_.get(); }
  /// For a failure that has yet to be shared.
  static void call_on_throw(Status& status, std::function<void()> hook) noexcept {
    status.failure_->on_throw = std::move(hook);
  }
  static void note_throw(const Status& status) noexcept {
    if (status.failure_ && status.failure_->on_throw) status.failure_->on_throw();
  }

  const std::string message;
  /// Called as an Error is made of this wording or a later one.
  std::function<void()> on_throw;
  /// Set if the failure is a loss; see `loss_of`.
  std::optional<std::vector<std::size_t>> lost_ranks;
  /// The first wording, if this is a later one. Only the first uses the members below.
  std::shared_ptr<Failure> origin;
  std::atomic<Reading> reading = Reading::unread;
  /// Shared by the futures that hold the failure; see failure_log.hpp, whose mutex guards it.
  std::weak_ptr<void> watch;
};

}  // namespace rondo
