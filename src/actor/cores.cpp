#include "actor/cores.hpp"

#include <unistd.h>

#include <algorithm>

#include "actor/openmp_binding.hpp"
#include "core/cgroup.hpp"

namespace rondo {

CoreSet process_cores() {
  const CoreSet main_thread = CoreSet::of_thread(getpid());
  const std::optional<OpenMpBinding>& binding = openmp_binding();
  return binding && binding->bound == main_thread ? binding->before : main_thread;
}

std::size_t usable_cores(const std::string& root) {
  const std::size_t cores = std::max<std::size_t>(process_cores().size(), 1);
  return std::min(cores, quota_cores(root).value_or(cores));
}

}  // namespace rondo
