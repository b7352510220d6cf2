// Keeping each CPU device's work on its own cores and NUMA node. Nothing can tell what else a
// machine will come to run, so no thread is pinned: one is moved, and the kernel may move it again.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "actor/node_queues.hpp"
#include "actor/topology.hpp"
#include "core/time.hpp"

namespace rondo {

/// One for each runtime. After `assign`, safe from any thread.
class CorePlacement {
 public:
  struct Demand {
    /// The process's own, among all the runtime's.
    std::size_t first_device = 0;
    std::size_t devices = 0;
    std::size_t threads = 0;
    /// Among the job's processes on this host.
    std::size_t process = 0;
    std::size_t processes = 1;
  };

  /// A thread's own. Its pauses between tries grow, so that it does not fight the kernel.
  struct Backoff {
    Instant next_try;
    Duration pause{};
  };

  /// Looks how busy the machine is, so make it before the runtime's threads. Paths are taken below
  /// `root`.
  explicit CorePlacement(std::string root = {});

  /// Shares the cores out, unless the machine was busy or the job has more threads than cores.
  /// Devices beyond the number of threads are dealt round, as replicas are to their threads. The
  /// pool is one from `make_pool`.
  void assign(Scheduler& pool, const Demand& demand);

  /// Null for a device that has none.
  [[nodiscard]] const CoreShare* share_of(std::size_t device) const noexcept;
  /// Set only if the device has one node, and the process several.
  [[nodiscard]] std::optional<std::size_t> node_of(std::size_t device) const noexcept;
  /// For the devices that have a node.
  [[nodiscard]] NodeQueues& queues() noexcept { return *queues_; }

  /// Moves the calling thread to the device's cores, if it is elsewhere and the machine is not
  /// busy. Gives whether it has.
  bool bring_thread_to(std::size_t device, Backoff& backoff) const noexcept;

 private:
  std::string root_;
  std::string load_file_;
  std::size_t running_at_start_;
  std::size_t most_running_ = 0;
  Demand demand_;
  std::vector<CoreShare> shares_;
  std::optional<NodeQueues> queues_;
};

/// Whether hardly a thread but this one is running on the machine. False if that cannot be read.
[[nodiscard]] bool is_machine_idle();

}  // namespace rondo
