// A device as an actor. It owns its memory and its copies of variables, and executes its segments
// on the pool. Its mailbox takes the start of a run, a segment that another device or the
// rendezvous has made ready, the passing of a variable's turn and the failure of a run.
#pragma once

#include "actor/mailbox.hpp"
#include "cluster/spread.hpp"
#include "core/buffer.hpp"
#include "runtime/device/variable_table.hpp"

namespace rondo {

class NodeQueues;
class Run;
struct SegmentState;

/// Tells a device to start its part of a run.
struct PartitionStart : Task {
  Run* owner = nullptr;
  std::uint32_t partition = 0;
};

class alignas(Buffer::alignment) DeviceActor {
 public:
  DeviceActor(Device device, Scheduler& scheduler, Allocator& host, Gpu* gpu, const Spread& spread,
              VariableTable& variables);

  [[nodiscard]] Device device() const noexcept { return device_; }
  /// One of another process only stands for it in plans.
  [[nodiscard]] std::uint32_t process() const noexcept { return process_; }
  [[nodiscard]] bool is_local() const noexcept { return is_local_; }
  /// Null for a CPU. A GPU may go by a CPU's name.
  [[nodiscard]] Gpu* gpu() const noexcept { return gpu_; }
  /// The allocators of the device's own memory, and of the host's.
  [[nodiscard]] Allocator& allocator() const noexcept { return allocator_; }
  [[nodiscard]] Allocator& host_allocator() const noexcept { return host_; }
  [[nodiscard]] Mailbox& mailbox() noexcept { return mailbox_; }

  /// Before the device's first run. In runs of several devices, its segments then start on that
  /// NUMA node.
  void prefer_node(NodeQueues& queues, std::size_t node) noexcept {
    node_queues_ = &queues;
    node_ = node;
  }

  // After each of these, the run may be gone.
  void start(PartitionStart& message) noexcept;
  /// For a ready segment, from another actor or device.
  void receive(SegmentState& segment) noexcept;
  /// In a handler: counts a turn at a variable toward the segment's start.
  void count_turn(SegmentState& segment) noexcept;
  /// Executes a ready segment on the pool, or a list of them.
  void spawn(SegmentState& segment) noexcept;
  void spawn_list(SegmentState& first) noexcept;

  /// This device's copy, which the first call makes. Safe from any thread.
  VariableCopy& copy_of(const Variable& variable);
  /// For the runtime's state: a copy, in this device's memory, of a tensor that it may read.
  [[nodiscard]] Tensor duplicate(const Tensor& tensor) const;
  /// A copy in the host's memory. On the pool, its other threads help.
  [[nodiscard]] Tensor copy_for_host(const Tensor& tensor) const;

 private:
  /// `spawn_list` for a thread that is not working for this device, and so may be on any node.
  void spawn_on_node(SegmentState& first) noexcept;

  Scheduler& scheduler_;
  Device device_;
  std::uint32_t process_;
  bool is_local_;
  Gpu* gpu_;
  Allocator& allocator_;
  Allocator& host_;
  NodeQueues* node_queues_ = nullptr;
  std::size_t node_ = 0;
  Mailbox mailbox_;
  VariableTable& variables_;
};

}  // namespace rondo
