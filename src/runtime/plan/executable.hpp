// A graph, compiled for one runtime.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "compiler/passes.hpp"
#include "core/recycler.hpp"
#include "runtime/plan/equality.hpp"
#include "runtime/plan/task_costs.hpp"

namespace rondo {

class Engine;
class Run;

struct CompilerOptions {
  bool optimizes = true;
  std::vector<Pass> passes;
  PlanTuning tuning;
};

/// A plan, with what its runs share. It does not keep its graph, and may be used only while that
/// lives.
struct Executable {
  Executable(Engine& engine, const Graph& graph, const CompilerOptions& options,
             bool has_late_feeds);
  ~Executable();

  const PlanTuning tuning;
  /// What passes have made of the graph, as far as the plan points into it.
  std::vector<Graph> rewritten;
  const Plan plan;
  Recycler<Run> spare_runs{8};
  EqualityProofs proofs;
  TaskCosts task_costs;
  /// Whether the graph's writes change no value, and so do not count toward a variable's version.
  bool keeps_versions = false;
  /// The device on which the last run ended. That thread is likely to start the next.
  std::atomic<const DeviceActor*> last_device = nullptr;
};

}  // namespace rondo
