// The one thread that keeps time for a runtime. It sleeps until something is due, and runs no
// kernel, so deadlines and stall reports do not depend on the pool being free.
#pragma once

#include <functional>
#include <memory>

#include "core/time.hpp"

namespace rondo {

class Timers {
 public:
  Timers();
  ~Timers();

  /// Safe from any thread.
  void call_at(Instant when, std::function<void()> callback);
  /// Safe from any thread. Gives false if the descriptor cannot be watched.
  bool call_when_readable(int descriptor, std::function<void()> callback);

  /// Returns once no callback is running, or ever will.
  void stop() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rondo
