// The machine's cores and NUMA nodes, and the one way to share them out among devices or processes.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "actor/core_set.hpp"

namespace rondo {

/// A hardware thread, which is what an affinity mask lists.
struct Processor {
  std::size_t number = 0;
  /// The lowest number among the hyperthreads of its physical core.
  std::size_t core = 0;
  std::size_t node = 0;
};

using Topology = std::vector<Processor>;

/// The processors in `allowed`, from sysfs below `root`. Where that says nothing, each is a core of
/// its own on node 0.
[[nodiscard]] Topology read_topology(const CoreSet& allowed, const std::string& root = {});

struct CoreShare {
  CoreSet cores;
  /// Set if all the cores are on one node.
  std::optional<std::size_t> node;
};

/// Gives `count` shares, which use every processor of a topology that has some. Consecutive shares
/// are on one node. A share has whole nodes if there are enough, or else whole cores of one node,
/// or else hyperthreads; only when those run out too do shares overlap.
[[nodiscard]] std::vector<CoreShare> share_out(Topology topology, std::size_t count);

/// The cores to which a process with that share and `threads` may be bound. Those are the share's
/// own if it has two or more and one for each thread, or else its node's if that has, or else all.
[[nodiscard]] CoreSet bounds_for(const CoreShare& share, const Topology& topology,
                                 std::size_t threads);

}  // namespace rondo
