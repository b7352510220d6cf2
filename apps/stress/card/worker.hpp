// The fibers on which the threads of a simulated block run.
#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>

namespace rondo::stress {

/// A fiber that does one job after another. Making one takes far longer than a small launch, so
/// idle ones are kept for any thread to take.
class Worker {
 public:
  using Job = std::function<void(Worker&)>;

  static std::unique_ptr<Worker> take();
  /// The worker's job must have ended.
  static void give(std::unique_ptr<Worker> worker);

  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Each returns when the job suspends or ends. A job may not throw.
  void start(const Job& job);
  void resume();

  /// For the job to call.
  void suspend();

 private:
  const Job* job_ = nullptr;
  std::span<const std::byte> stack_;
  boost::context::fiber context_;
  /// Where it switches back to.
  std::span<const std::byte> caller_stack_;
  boost::context::fiber caller_;
};

}  // namespace rondo::stress
