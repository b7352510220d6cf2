#include "cluster/exit.hpp"

#include <cstdlib>
#include <mutex>
#include <vector>

#include "core/waiter.hpp"

namespace rondo {
namespace {

struct OpenAssemblies {
  const std::size_t forks = fork_count();
  std::mutex mutex;
  std::vector<std::weak_ptr<Assembly>> all;
};

void close_open_assemblies(int status, void* argument) {
  auto& open = *static_cast<OpenAssemblies*>(argument);
  if (open.forks != fork_count()) return;
  const std::lock_guard lock(open.mutex);
  for (const std::weak_ptr<Assembly>& each : open.all) {
    const std::shared_ptr<Assembly> assembly = each.lock();
    if (!assembly) continue;
    assembly->begin_closing(status != 0);
    // The exit may come from a callback that the closing needs to end.
    const Duration limit =
        status != 0 ? Assembly::patience_after_failure : 2 * assembly->link().peer_timeout();
    sleep_until_ready(*detail::FutureAccess::state(assembly->close()),
                      std::chrono::steady_clock::now() + limit);
  }
}

}  // namespace

void close_at_exit(std::weak_ptr<Assembly> assembly) {
  // The list is never freed, since other threads go on during an exit.
  static OpenAssemblies* const open = [] {
    auto* const made = std::make_unique<OpenAssemblies>().release();
    on_exit(close_open_assemblies, made);
    return made;
  }();
  const std::lock_guard lock(open->mutex);
  std::erase_if(open->all, [](const auto& each) { return each.expired(); });
  open->all.push_back(std::move(assembly));
}

}  // namespace rondo
