// Tasks that would rather run on one NUMA node. TBB's own affinity names a thread and not a node,
// and is lost on a task that comes from outside the pool.
#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "actor/scheduler.hpp"
#include "actor/topology.hpp"
#include "core/spin_lock.hpp"

namespace rondo {

/// For each task in a queue, the pool gets one that takes a task out: from its thread's node if it
/// can, and else from any. So no thread idles while a task waits. Safe from any thread.
class NodeQueues : private Task {
 public:
  /// The pool is one from `make_pool`, and the topology is not empty.
  NodeQueues(Scheduler& pool, const Topology& topology);

  /// The node is one of the topology's.
  void spawn(Task& task, std::size_t node) noexcept;

 private:
  struct alignas(64) Queue {
    SpinLock lock;
    std::deque<Task*> tasks;
  };

  Task& take() noexcept;

  Scheduler& pool_;
  /// By the processor's number.
  std::vector<std::size_t> nodes_;
  /// By the node's number.
  std::vector<Queue> queues_;
};

}  // namespace rondo
