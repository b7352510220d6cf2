// Running a piece of test code as a scheduler's task.
#pragma once

#include <memory>

#include "actor/scheduler.hpp"
#include "core/fail.hpp"

namespace rondo::test {

/// Waits for `body`, and throws the Error that it threw.
inline void run_as_task(const std::shared_ptr<Scheduler>& scheduler, FunctionRef<void()> body) {
  struct Call : Task {
    FunctionRef<void()> body;
    Promise<void> done;
  } call{{}, body, Promise<void>({}, scheduler)};
  const Future<void> done = call.done.future();
  scheduler->spawn(call, [](Task& task) noexcept {
    auto& self = static_cast<Call&>(task);
    Promise<void> promise = std::move(self.done);
    try {
      self.body();
      promise.set_value();
    } catch (...) {
      promise.set_error(caught_status());
    }
  });
  const Status outcome = done.wait();
  scheduler->finish();
  if (!outcome.ok()) throw Error(outcome);
}

}  // namespace rondo::test
