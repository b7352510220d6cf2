#include "actor/node_queues.hpp"

#include <algorithm>
#include <mutex>

namespace rondo {

NodeQueues::NodeQueues(Scheduler& pool, const Topology& topology)
    : pool_(pool),
      nodes_(std::ranges::max(topology, {}, &Processor::number).number + 1),
      queues_(std::ranges::max(topology, {}, &Processor::node).node + 1) {
  for (const Processor& processor : topology) nodes_[processor.number] = processor.node;
  run = [](Task& self) noexcept {
    Task& task = static_cast<NodeQueues&>(self).take();
    task.run(task);
  };
}

void NodeQueues::spawn(Task& task, std::size_t node) noexcept {
  {
    const std::lock_guard lock(queues_[node].lock);
    queues_[node].tasks.push_back(&task);
  }
  pool_.spawn(*this);
}

// There is a task for each taker, but it may come to a queue that this one has just passed.
Task& NodeQueues::take() noexcept {
  const auto here = static_cast<std::size_t>(sched_getcpu());
  for (std::size_t node = here < nodes_.size() ? nodes_[here] : 0;; ++node) {
    Queue& queue = queues_[node % queues_.size()];
    const std::lock_guard lock(queue.lock);
    if (queue.tasks.empty()) continue;
    Task& task = *queue.tasks.front();
    queue.tasks.pop_front();
    return task;
  }
}

}  // namespace rondo
