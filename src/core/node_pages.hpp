// Memory on one NUMA node. It has a mapping of its own, since a policy that is set on a part of the
// heap would stay there for whatever the host allocates next.
#pragma once

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>

namespace rondo {

/// Null if there is no memory; free it with `munmap`. The node is only a preference. It is dropped
/// if the node has no memory for this process, or if the thread has a policy, as under `numactl`.
inline void* map_on_node(std::size_t bytes, std::size_t node) noexcept {
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  constexpr std::size_t word = 8 * sizeof(unsigned long);
  std::array<unsigned long, 1024 / word> nodes{};
  int policy = -1;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL);
  if (policy != MPOL_DEFAULT || node >= nodes.size() * word) return memory;
  nodes[node / word] = 1UL << (node % word);
  // The kernel reads one bit fewer than it is told.
  syscall(SYS_mbind, memory, bytes, long{MPOL_PREFERRED}, nodes.data(), nodes.size() * word + 1,
          0UL);
  return memory;
}

}  // namespace rondo
