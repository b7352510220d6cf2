// How a thread waits for a future, and where it may not.
#pragma once

#include "rondo/future.hpp"

namespace rondo {

class detail::Waiter {
 public:
  virtual ~Waiter() = default;

  /// Returns once `future` is ready.
  virtual void wait(FutureCore& future) = 0;
};

/// Waits without doing other work: a short spin, then sleep.
void park_until_ready(detail::FutureCore& future);

/// While one lives, this thread is doing work that others may depend on, and its waits are refused.
class NoWaiting {
 public:
  NoWaiting() noexcept;
  NoWaiting(const NoWaiting&) = delete;
  NoWaiting& operator=(const NoWaiting&) = delete;
  ~NoWaiting();

 private:
  bool outer_;
};

}  // namespace rondo
