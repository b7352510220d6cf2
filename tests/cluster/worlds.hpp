// Several runtimes that span one set of devices, over the simulated network.
#pragma once

#include <vector>

#include "actor/pool.hpp"
#include "processes/world.hpp"
#include "rondo/replica.hpp"

namespace rondo::test {

using stress::World;

/// Small tensors take the long paths.
inline constexpr CollectiveTuning long_paths{.offered_bytes = 0, .network_segment_bytes = 40};
/// Three processes already have a relay.
inline constexpr VoteFanout deep_tree{.radix = 2, .top = 2};

/// For where a check of Catch2's cannot be made, as in a replica or another thread.
inline void expect(bool holds, const char* what) {
  if (!holds) throw Error(Code::internal, what);
}

inline World world_of(std::size_t processes, const RuntimeOptions& options,
                      const CollectiveTuning& tuning = {}, std::uint64_t seed = 1) {
  return {seed, make_pool(2), std::vector(processes, options), tuning};
}

/// Calls `start` with each process's runtime, and gives the futures once all have settled.
template <class Start>
auto everywhere(const World& world, const Start& start) {
  std::vector<decltype(start(world[0]))> futures;
  futures.reserve(world.size());
  for (std::size_t process = 0; process < world.size(); ++process)
    futures.push_back(start(world[process]));
  for (const auto& future : futures) std::ignore = future.wait();
  return futures;
}

inline std::vector<Future<void>> replicate_everywhere(const World& world,
                                                      const std::function<void(Replica&)>& body) {
  return everywhere(world,
                    [&](Runtime& runtime) { return runtime.replicate(runtime.devices(), body); });
}

}  // namespace rondo::test
