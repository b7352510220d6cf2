// How Rondo reports failure: as a Status where it is a value, as an Error where it is thrown.
#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "rondo/export.h"

namespace rondo {

enum class Code {
  ok,
  invalid_argument,
  not_found,
  failed_precondition,
  out_of_range,
  deadlock,
  deadline_exceeded,
  cancelled,
  resource_exhausted,
  unavailable,
  unimplemented,
  internal,
};

RONDO_API std::string_view name_of(Code code) noexcept;

namespace detail {
struct Failure;
}

/// Success, or a code with a message. Immutable, cheap to copy, and safe to share among threads.
class RONDO_API Status {
 public:
  Status() noexcept = default;
  Status(Code code, std::string message);

  [[nodiscard]] bool ok() const noexcept { return code_ == Code::ok; }
  [[nodiscard]] Code code() const noexcept { return code_; }
  [[nodiscard]] const std::string& message() const noexcept;
  /// If a process has died, frozen or ended its runtime: the ranks, in `Runtime::devices`, of the
  /// devices that it had. Others may be lost too; `Runtime::shrink` finds all that are left.
  [[nodiscard]] std::span<const std::size_t> lost_ranks() const noexcept;

 private:
  friend struct detail::Failure;

  Code code_ = Code::ok;
  std::shared_ptr<detail::Failure> failure_;
};

/// The one exception that Rondo throws.
class RONDO_API Error : public std::exception {
 public:
  explicit Error(Status status) noexcept;
  Error(Code code, std::string message) : status_(code, std::move(message)) {}

  [[nodiscard]] const Status& status() const noexcept { return status_; }
  [[nodiscard]] Code code() const noexcept { return status_.code(); }
  [[nodiscard]] const char* what() const noexcept override;

 private:
  Status status_;
};

/// The exception being handled, whatever its type. Call it only inside a `catch`.
RONDO_API Status caught_status();

}  // namespace rondo
