// Waking a process that has stopped polling. It sets a flag at the start of its shared file, and
// whoever then writes to it clears the flag and rings. So while all poll, none makes a system call.
#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <utility>

#include "cluster/shared_memory/shared_file.hpp"
#include "cluster/shared_memory/system_call.hpp"
#include "core/descriptor.hpp"

namespace rondo {

/// Safe from any thread. The flag is sequentially consistent, as the queues are: either a writer
/// sees that the process is asleep, or the process sees what was written before it goes to sleep.
class Doorbell {
 public:
  /// This process's own doorbell. Its file must still be empty.
  static Doorbell make(SharedFile& file) {
    static_cast<void>(file.allocate(sizeof(bool)));
    const int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return {file, Descriptor(check_system_call(bell, "make an eventfd"))};
  }
  /// The doorbell of the process that has made `file`.
  Doorbell(SharedFile& file, Descriptor bell)
      : is_armed_(*reinterpret_cast<bool*>(file.at(0))), bell_(std::move(bell)) {}

  [[nodiscard]] int descriptor() const noexcept { return bell_.number(); }
  void arm() noexcept {
    eventfd_t earlier_rings = 0;
    eventfd_read(descriptor(), &earlier_rings);
    is_armed_ = true;
  }
  void disarm() noexcept { is_armed_ = false; }
  void ring_if_armed() noexcept {
    if (is_armed_ && is_armed_.exchange(false)) eventfd_write(descriptor(), 1);
  }

 private:
  std::atomic_ref<bool> is_armed_;
  Descriptor bell_;
};

}  // namespace rondo
