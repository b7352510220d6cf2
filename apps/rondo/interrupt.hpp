// Turning Ctrl-C and SIGTERM into a request to stop.
#pragma once

#include <stop_token>
#include <thread>

namespace rondo::command {

/// The first signal is a request, and a second ends the process. Make it before any other thread
/// starts, since those must inherit its signal mask.
class Interrupt {
 public:
  Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;
  ~Interrupt();

  [[nodiscard]] std::stop_token token() const noexcept { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::jthread listener_;
};

}  // namespace rondo::command
