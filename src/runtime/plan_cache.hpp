// The plans of the graphs that a runtime has run lately, by graph and by the types of its feeds.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/spin_lock.hpp"
#include "runtime/run.hpp"

namespace rondo {

/// It keeps no graph alive, and must be told to `forget` one that goes. Past either bound, what was
/// used longest ago goes. Safe from any thread.
class PlanCache {
 public:
  static constexpr std::size_t most_graphs = 4096;
  static constexpr std::size_t most_plans_a_graph = 16;

  /// Null if there is no plan that `fits`.
  std::shared_ptr<Executable> find(const GraphData& graph, FunctionRef<bool(const Plan&)> fits);

  void insert(const GraphData& graph, std::shared_ptr<Executable> executable);

  void forget(const GraphData* graph) noexcept;
  void clear();

 private:
  struct Entry {
    /// The latest used first.
    std::vector<std::shared_ptr<Executable>> plans;
    std::uint64_t last_use = 0;
  };

  SpinLock lock_;
  boost::unordered_flat_map<const GraphData*, Entry> entries_;
  std::uint64_t uses_ = 0;
};

}  // namespace rondo
