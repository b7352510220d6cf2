// An attached member for each device of a simulated world, all driven by the test's one thread.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "examination.hpp"
#include "worlds.hpp"

namespace rondo::test {

class Attached {
 public:
  /// An odd seed sends small tensors by the long paths, and two seeds in four have votes relayed.
  Attached(std::uint64_t seed, std::size_t processes, std::size_t ranks,
           RuntimeOptions options = {.log_level = LogLevel::error},
           const std::optional<CollectiveTuning>& tuning = {})
      : world(seed, stress::simulated(seed).scheduler,
              std::vector(processes, with_cpus(std::move(options), ranks)),
              tuning.value_or(tuning_for(seed))),
        all(world[0].devices()) {
    for (std::size_t rank = 0; rank < ranks; ++rank)
      replicas_.push_back(world[world[0].process_of(all[rank])].attach(all, rank));
  }

  Replica& operator[](std::size_t rank) { return replicas_[rank]; }
  void pause(Duration time) const { stress::pause(world[0], time); }

  World world;
  const Group all;

 private:
  static CollectiveTuning tuning_for(std::uint64_t seed) {
    CollectiveTuning tuning = seed % 2 == 1 ? long_paths : CollectiveTuning{};
    if (seed % 4 >= 2) tuning.vote_fanout = deep_tree;
    return tuning;
  }
  static RuntimeOptions with_cpus(RuntimeOptions options, std::size_t cpus) {
    options.cpus = cpus;
    return options;
  }

  std::deque<Replica> replicas_;
};

/// Blocks on all of them at once, and then gives each one's outcome.
inline std::vector<Status> outcomes_of(const std::vector<Future<void>>& calls) {
  std::ignore = when_all(calls).wait();
  std::vector<Status> outcomes;
  outcomes.reserve(calls.size());
  for (const Future<void>& call : calls) outcomes.push_back(call.wait());
  return outcomes;
}

}  // namespace rondo::test
