#include "rondo/status.hpp"

#include <array>
#include <new>

#include "core/fail.hpp"
#include "core/failure.hpp"

namespace rondo {

std::string_view name_of(Code code) noexcept {
  constexpr std::array names{"ok",
                             "invalid_argument",
                             "not_found",
                             "failed_precondition",
                             "out_of_range",
                             "deadlock",
                             "deadline_exceeded",
                             "cancelled",
                             "resource_exhausted",
                             "unavailable",
                             "unimplemented",
                             "internal"};
  return names[static_cast<std::size_t>(code)];
}

Status::Status(Code code, std::string message)
    : code_(code), failure_(std::make_shared<detail::Failure>(std::move(message))) {}

const std::string& Status::message() const noexcept {
  static const std::string none;
  return failure_ ? failure_->message : none;
}

std::span<const std::size_t> Status::lost_ranks() const noexcept {
  return is_loss(*this) ? *failure_->lost_ranks : std::span<const std::size_t>();
}

Error::Error(Status status) noexcept : status_(std::move(status)) {
  detail::Failure::note_throw(status_);
}

const char* Error::what() const noexcept { return status_.message().c_str(); }

void throw_formatted(Code code, fmt::string_view format, fmt::format_args arguments) {
  throw Error(code, fmt::vformat(format, arguments));
}

Status caught_status() {
  try {
    throw;
  } catch (const Error& error) {
    return error.status().ok() ? Status(Code::internal, error.what()) : error.status();
  } catch (const std::bad_alloc&) {
    return {Code::resource_exhausted, "out of memory"};
  } catch (const std::exception& error) {
    return {Code::internal, error.what()};
  } catch (...) {
    return {Code::internal, "something was thrown that is not a std::exception"};
  }
}

Status reworded(const Status& status, std::string message) {
  Status result(status.code(), std::move(message));
  detail::Failure::derive(result, status);
  return result;
}

Status loss_of(const Status& cause, std::span<const std::size_t> lost_ranks) {
  Status loss(cause.code(), cause.message());
  detail::Failure::of(loss)->lost_ranks.emplace(lost_ranks.begin(), lost_ranks.end());
  return loss;
}

bool is_loss(const Status& status) noexcept {
  const detail::Failure* const failure = detail::Failure::of(status);
  return failure != nullptr && failure->lost_ranks;
}

Status restated(const Status& status) {
  return is_loss(status) ? loss_of(status, status.lost_ranks())
                         : Status(status.code(), status.message());
}

Status with_context(std::string_view context, const Status& status) {
  return reworded(status, fmt::format("{}: {}", context, status.message()));
}

}  // namespace rondo
