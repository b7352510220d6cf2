// Fibers, and the threads that carry them. Those are not the pool's: a replica that computes would
// hold up kernels, and a fiber would wait behind whatever task its thread had stolen.
#pragma once

#include <atomic>
#include <boost/context/fiber.hpp>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "actor/idle_work.hpp"
#include "actor/stack.hpp"
#include "core/logger.hpp"
#include "core/recycler.hpp"
#include "core/waiter.hpp"
#include "rondo/device.hpp"

namespace rondo {

class Carrier;
class CorePlacement;

/// Stays on one thread, and runs once.
class Fiber {
 public:
  /// For what a library keeps for each thread. `swap` exchanges that with the fiber's own, and is
  /// called each time that the fiber takes its thread or leaves it. Give it before `start`.
  void on_switch(std::function<void()> swap) noexcept { swap_ = std::move(swap); }

  /// Neither `body` nor `ended` may throw. `ended` is called off the fiber's stack, and may destroy
  /// the fiber.
  void start(std::function<void()> body, std::function<void()> ended) noexcept;

  /// From the fiber itself. A suspend ends at the next wake, or at once if there has been one since
  /// the last, so its caller checks again what it was waiting for.
  void suspend() noexcept;
  /// False inside a call of TBB's, where it must not suspend, and a yield does nothing.
  [[nodiscard]] bool may_switch() const noexcept;
  void yield() noexcept;
  /// Waits without a switch, for a moment or for as long as there is idle work to do, unless
  /// another fiber wants the thread. Gives whether the future is ready.
  [[nodiscard]] bool linger(const detail::FutureCore& future) noexcept;

  [[nodiscard]] std::size_t thread_index() const noexcept { return thread_index_; }

  /// From any thread, at any time.
  void wake() noexcept;

 private:
  friend class Carrier;
  friend class Carriers;
  enum class State { awake, asleep, woken };

  /// What the C++ ABI keeps for each thread about the exceptions that are under way.
  struct Exceptions {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  std::atomic<State> state_ = State::awake;
  Carrier* carrier_ = nullptr;
  std::size_t thread_index_ = 0;
  std::size_t device_ = 0;
  std::unique_ptr<Stack> stack_;
  std::function<void()> body_;
  std::function<void()> ended_;
  std::function<void()> swap_;

  // Only the carrier touches these.
  Fiber* next_ = nullptr;
  std::span<const std::byte> span_;
  /// Empty while it runs, and once it has ended.
  boost::context::fiber context_;
  Locals locals_;
  Exceptions exceptions_;
};

/// A thread starts when it gets its first fiber, and sleeps while it has none to run. Safe from any
/// thread.
class Carriers {
 public:
  Carriers(Scheduler& pool, std::size_t threads, std::size_t stack_bytes);
  ~Carriers();

  /// From now on, a fiber that keeps its thread for `limit` gets a warning. Call it before the
  /// first `prepare`. The logger must outlive the pool's timers.
  void report_blocking(const Logger& logger, const Group& devices, Duration limit);

  /// From now on, a thread keeps to the cores of its replica's device. Call it before the first
  /// `prepare`. The placement must outlive the threads.
  void follow(const CorePlacement& placement) noexcept { placement_ = &placement; }

  /// Gives the fiber a stack and a thread, or throws. `device` is its replica's place among the
  /// runtime's devices; neighbours get different threads.
  void prepare(Fiber& fiber, std::size_t device);

  [[nodiscard]] IdleWork& idle_work() noexcept { return idle_work_; }

  /// Whether this thread is one of them.
  [[nodiscard]] bool is_inside() const noexcept;

  /// Ends the threads. Every fiber that was started must have ended.
  void stop() noexcept;

 private:
  friend class Carrier;
  struct Reporting {
    const Logger& logger;
    Group devices;
    Duration limit;
  };

  /// The threads are sampled only while one is awake, so an idle runtime uses no CPU.
  void sample_soon();
  void sample();

  Scheduler& pool_;
  const CorePlacement* placement_ = nullptr;
  std::optional<Reporting> reporting_;
  Alarm sampling_;
  std::size_t stack_bytes_;
  Recycler<Stack> stacks_;
  IdleWork idle_work_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Carrier>> carriers_;
};

}  // namespace rondo
