// An affinity mask: the cores on which a thread may run.
#pragma once

#include <sched.h>

#include <array>
#include <cstddef>

namespace rondo {

class CoreSet {
 public:
  /// 0 is the calling thread. Empty if the kernel will not say.
  [[nodiscard]] static CoreSet of_thread(pid_t thread = 0) noexcept {
    CoreSet cores;
    sched_getaffinity(thread, sizeof cores.mask_, cores.mask_.data());
    return cores;
  }
  /// Every core that any machine has. The kernel leaves out those that a thread cannot have.
  [[nodiscard]] static CoreSet all() noexcept {
    CoreSet cores;
    for (std::size_t core = 0; core < 8 * sizeof cores.mask_; ++core) cores.add(core);
    return cores;
  }

  void add(std::size_t core) noexcept { CPU_SET_S(core, sizeof mask_, mask_.data()); }
  void add(const CoreSet& other) noexcept {
    CPU_OR_S(sizeof mask_, mask_.data(), mask_.data(), other.mask_.data());
  }
  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(CPU_COUNT_S(sizeof mask_, mask_.data()));
  }
  bool operator==(const CoreSet& other) const noexcept {
    return CPU_EQUAL_S(sizeof mask_, mask_.data(), other.mask_.data());
  }

  /// If the kernel refuses, the thread stays where it is.
  void bind_this_thread() const noexcept { sched_setaffinity(0, sizeof mask_, mask_.data()); }

 private:
  /// The kernel refuses a mask that is shorter than its own.
  std::array<cpu_set_t, 16> mask_{};
};

}  // namespace rondo
