// A device as an actor. Its mailbox takes the start of a partition, the arrival of a tensor, the
// end of a collective, the passing of a variable's turn and the failure of a run; each hands ready
// nodes to the executor.
#pragma once

#include "actor/mailbox.hpp"
#include "cluster/spread.hpp"
#include "core/buffer.hpp"
#include "runtime/variable_table.hpp"

namespace rondo {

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
  /// For its own memory, and for the host's.
  [[nodiscard]] Allocator& allocator() const noexcept { return allocator_; }
  [[nodiscard]] Allocator& host_allocator() const noexcept { return host_; }
  [[nodiscard]] Mailbox& mailbox() noexcept { return mailbox_; }

  /// This device's copy, which the first call makes. Safe from any thread.
  VariableCopy& copy_of(const Variable& variable);
  /// For the runtime's state: a copy, in this device's memory, of a tensor that it may read.
  [[nodiscard]] Tensor duplicate(const Tensor& tensor) const;
  /// A copy in the host's memory. On the pool, its other threads help.
  [[nodiscard]] Tensor copy_for_host(const Tensor& tensor, Scheduler& pool) const;

 private:
  Device device_;
  std::uint32_t process_;
  bool is_local_;
  Gpu* gpu_;
  Allocator& allocator_;
  Allocator& host_;
  Mailbox mailbox_;
  VariableTable& variables_;
};

}  // namespace rondo
