// Runtimes that take each other for separate processes, over a simulated network and one scheduler.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "collective/arrangement.hpp"
#include "gpu/gpus.hpp"
#include "processes/simulated_network.hpp"
#include "rondo/runtime.hpp"

namespace rondo::stress {

/// A value for `Network::hosts`. The processes of a host need not be consecutive.
std::vector<std::uint32_t> random_hosts(std::size_t processes, Random& random);

class World {
 public:
  /// There is a process for each of `options`. Throws what the first of them fails to start with.
  World(std::uint64_t seed, std::shared_ptr<Scheduler> scheduler,
        const std::vector<RuntimeOptions>& options, const CollectiveTuning& tuning = {},
        const GpuSetting& gpus = {}, const std::vector<std::uint32_t>& hosts = {});
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() { shut_down(); }

  [[nodiscard]] std::size_t size() const noexcept { return runtimes_.size(); }
  [[nodiscard]] Runtime& operator[](std::size_t process) const { return *runtimes_[process]; }
  [[nodiscard]] SimulatedNetwork& network() const noexcept { return *network_; }

  /// For `time` the process hears nothing, and its clock's callbacks wait, as under SIGSTOP.
  void stall(std::size_t process, Duration time) const;
  /// Ends one process's runtime, which must not be used again.
  void end(std::size_t process) { runtimes_[process].reset(); }

  /// All at once.
  void shut_down();

 private:
  class Share;

  std::shared_ptr<Scheduler> scheduler_;
  std::shared_ptr<SimulatedNetwork> network_;
  std::vector<std::shared_ptr<Share>> shares_;
  std::vector<std::unique_ptr<Runtime>> runtimes_;
};

}  // namespace rondo::stress
