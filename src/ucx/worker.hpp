// UCX itself: a worker with Rondo's settings, and UCX's errors.
#pragma once

#include <ucp/api/ucp.h>

#include <memory>
#include <string>

#include "cluster/network.hpp"

namespace rondo::ucx {

/// Comes before any other call here. `thrower` is the core library's way to throw an Error.
void start(MpiModule::Fail thrower);
[[noreturn]] void fail(Code code, const std::string& message);
void check(ucs_status_t status, const char* what);
/// UCX's words for a failure, with the last error that it logged in this thread's `QuietLog`.
std::string describe(ucs_status_t status);

/// UCX logs to standard output, which is the host's. While one of these lives, what UCX logs on its
/// thread is held back, unless the user has set UCX_LOG_LEVEL.
class QuietLog {
 public:
  QuietLog() noexcept;
  QuietLog(const QuietLog&) = delete;
  QuietLog& operator=(const QuietLog&) = delete;
  ~QuietLog();
};

/// One thread at a time may use it.
class Worker {
 public:
  /// `devices` is a value for UCX_NET_DEVICES. The user's UCX variables override Rondo's settings.
  explicit Worker(const std::string& devices);

  [[nodiscard]] ucp_worker_h get() const noexcept { return worker_.get(); }
  /// What a peer needs to connect to it.
  [[nodiscard]] std::string address() const;

 private:
  struct Destroy {
    void operator()(ucp_context_h context) const noexcept;
    void operator()(ucp_worker_h worker) const noexcept;
  };

  std::unique_ptr<ucp_context, Destroy> context_;
  std::unique_ptr<ucp_worker, Destroy> worker_;
};

}  // namespace rondo::ucx
