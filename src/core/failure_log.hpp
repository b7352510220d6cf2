// Logging the failures that nobody reads. The futures that fail for one cause share a watch. If the
// last of them goes, or the runtime ends, before anybody has read the failure, it is logged.
#pragma once

#include <memory>

#include "core/logger.hpp"
#include "rondo/future_core.hpp"

namespace rondo {

/// Takes the failures of the futures that have `waiter`. The newest log also takes those of futures
/// that have no runtime; without any log, those go to standard error. Safe from any thread.
class FailureLog {
 public:
  FailureLog(const Logger& logger, const detail::Waiter& waiter) : FailureLog(logger, &waiter) {}
  /// Takes the failures of the futures that have no runtime, in place of the newest log.
  explicit FailureLog(const Logger& logger) : FailureLog(logger, nullptr) {}
  FailureLog(const FailureLog&) = delete;
  FailureLog& operator=(const FailureLog&) = delete;
  ~FailureLog() { close(); }

  /// Logs the failures that are still unread. The logger is not used once this has returned.
  void close() noexcept;

  struct Outlet;

 private:
  FailureLog(const Logger& logger, const detail::Waiter* waiter);

  std::shared_ptr<Outlet> outlet_;
};

/// What a future that fails with `status` must keep. Null if there is nothing to log: for a
/// cancellation, and for a failure that has been read.
[[nodiscard]] std::shared_ptr<void> watch_failure(const Status& status,
                                                  const detail::Waiter* waiter) noexcept;

/// The host has been told of the failure, so it is never logged.
void note_read(const Status& status) noexcept;
/// A callback has seen the failure, so it is logged only if another future then fails with it.
void note_read_by_callback(const Status& status) noexcept;

}  // namespace rondo
