// Having a failure as a value, for code that must go on after it, as to tell other processes.
#pragma once

#include <memory>
#include <utility>

#include "core/fail.hpp"
#include "rondo/future.hpp"

namespace rondo {

template <class Step>
Status status_of(const Step& step) noexcept try {
  step();
  return {};
} catch (...) {
  return caught_status();
}

template <class T>
Future<T> ready_future(T value) {
  Promise<T> promise;
  Future<T> future = promise.future();
  promise.set_value(std::move(value));
  return future;
}

inline Future<void> ready_future() {
  Promise<void> promise;
  Future<void> future = promise.future();
  promise.set_value();
  return future;
}

/// The future that this gives never fails.
inline Future<Status> outcome_of(Future<void> work) {
  try {
    co_await work;
  } catch (...) {
    co_return caught_status();
  }
  co_return Status();
}

/// Settles as `work` does, which goes on whether the result is dropped or cancelled.
inline Future<void> detached(const Future<void>& work, std::shared_ptr<detail::Waiter> waiter) {
  const auto promise = std::make_shared<Promise<void>>(nullptr, std::move(waiter));
  Future<void> future = promise->future();
  work.on_ready([work, promise] {
    const Status outcome = work.wait();
    outcome.ok() ? promise->set_value() : promise->set_error(restated(outcome));
  });
  return future;
}

}  // namespace rondo
