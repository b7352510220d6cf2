// The runtime: devices, the threads that they share, and the running of graphs on them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondo/device.hpp"
#include "rondo/future.hpp"
#include "rondo/graph.hpp"
#include "rondo/log.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

class Engine;

struct RuntimeOptions {
  /// The number of CPU devices; 0 gives one a thread.
  std::size_t cpus = 0;
  /// The devices by name, in place of `cpus`.
  std::optional<Group> devices{};
  /// At most this many threads run kernels, callers that wait included; 0 gives one a core.
  std::size_t threads = 0;
  /// Bytes that the devices may hold together; 0 gives the machine's memory.
  std::size_t memory_limit = 0;
  /// A member that has waited this long for others gets a stall report, as a warning in the log,
  /// and another each time that as long again has passed.
  std::chrono::duration<double> stall_after = std::chrono::seconds(10);
  /// Gets each message of `log_level` or above.
  LogSink log{};
  LogLevel log_level = LogLevel::warning;
};

struct RunOptions {
  /// Picks the run's random numbers. Without one, a runtime numbers its runs from 0.
  std::optional<std::uint64_t> step{};
  /// Whether the run takes its turn at each variable after the ordered runs started before it.
  /// If not, its updates fall in any order among those of other runs, and none is lost or torn.
  bool ordered = true;
  /// If the run has not ended by then, it fails with `deadline_exceeded`.
  std::optional<std::chrono::steady_clock::time_point> deadline{};
};

struct Component {
  Device device;
  Tensor tensor;
};

/// For each output of a graph, its components in rank order.
using Outputs = std::vector<std::vector<Component>>;

/// Every call is safe from any thread, and from a future's callback. Runtimes share nothing.
class Runtime {
 public:
  /// Throws `unavailable` for a device that cannot be had.
  explicit Runtime(const RuntimeOptions& options = {});
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  /// Cancels what is pending, and returns when every future has settled. It must not run in a
  /// kernel or a callback.
  ~Runtime();

  [[nodiscard]] const Group& devices() const noexcept;

  /// Starts a run, which may overlap others, and returns at once. Every failure comes through the
  /// future. The graph is planned once for each set of feed shapes. Its uses of keys are
  /// numbered here, and the numbers are spent even if it fails.
  Future<Outputs> run(const Graph& graph, std::vector<Tensor> feeds = {},
                      const RunOptions& options = {});

  /// Plans the graph ahead of its first run with feeds of these types. Throws what that run would
  /// fail with before its first kernel.
  void prepare(const Graph& graph, std::span<const TensorType> feeds = {});

  /// Cancels the pending instances of the group's keys, or of one, and counts their uses afresh
  /// from the next run. That takes in sends between its members: values not yet received are
  /// dropped.
  void reset(const Group& group, const std::optional<std::string>& key = {});

  /// Text for people: the runs in flight, who waits for whom, and each device's last few
  /// collectives. It answers while kernels fill every thread, but is not for a kernel or a
  /// callback.
  [[nodiscard]] std::string describe() const;

  /// A promise for which a waiting thread runs this runtime's kernels, as it does for a run.
  template <class T>
  [[nodiscard]] Promise<T> promise(std::function<void()> cancel = {}) const {
    return Promise<T>(std::move(cancel), waiter());
  }

 private:
  friend class Engine;
  explicit Runtime(std::shared_ptr<Engine> engine) noexcept;
  [[nodiscard]] std::shared_ptr<detail::Waiter> waiter() const noexcept;

  std::shared_ptr<Engine> engine_;
};

}  // namespace rondo
