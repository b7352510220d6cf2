// An affinity mask: the cores on which a thread may run.
#pragma once

#include <sched.h>

#include <array>
#include <cstddef>

namespace rondo {

class CoreSet {
 public:
  /// Every core's number is below this.
  static constexpr std::size_t most = std::size_t{16} * CPU_SETSIZE;

  /// 0 is the calling thread. Empty if the kernel will not say.
  [[nodiscard]] static CoreSet of_thread(pid_t thread = 0) noexcept {
    CoreSet cores;
    sched_getaffinity(thread, sizeof cores.mask_, cores.mask_.data());
    return cores;
  }
  /// Every core that any machine has. The kernel leaves out those that a thread cannot have.
  [[nodiscard]] static CoreSet all() noexcept {
    CoreSet cores;
    for (std::size_t core = 0; core < most; ++core) cores.add(core);
    return cores;
  }

  void add(std::size_t core) noexcept { CPU_SET_S(core, sizeof mask_, mask_.data()); }
  void add(const CoreSet& other) noexcept {
    CPU_OR_S(sizeof mask_, mask_.data(), mask_.data(), other.mask_.data());
  }
  [[nodiscard]] bool has(std::size_t core) const noexcept {
    return CPU_ISSET_S(core, sizeof mask_, mask_.data());
  }
  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(CPU_COUNT_S(sizeof mask_, mask_.data()));
  }
  bool operator==(const CoreSet& other) const noexcept {
    return CPU_EQUAL_S(sizeof mask_, mask_.data(), other.mask_.data());
  }

  /// If the kernel refuses, the thread stays where it is.
  void bind_this_thread() const noexcept { sched_setaffinity(0, sizeof mask_, mask_.data()); }
  /// Moves the thread to one of these that it may use, and leaves it its mask. So the kernel may
  /// move it on, and the threads and processes that it starts are not confined. False if it may use
  /// none.
  [[nodiscard]] bool move_this_thread() const noexcept {
    const CoreSet own = of_thread();
    CoreSet both;
    CPU_AND_S(sizeof mask_, both.mask_.data(), mask_.data(), own.mask_.data());
    if (both.size() == 0) return false;
    both.bind_this_thread();
    own.bind_this_thread();
    return true;
  }

 private:
  /// The kernel refuses a mask that is shorter than its own.
  std::array<cpu_set_t, most / CPU_SETSIZE> mask_{};
};

}  // namespace rondo
