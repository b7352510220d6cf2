// One playing of a scenario's script on a runtime of its own.
#pragma once

#include <functional>
#include <memory>

#include "actor/scheduler.hpp"
#include "ledger.hpp"

namespace rondo::stress {

struct Setting {
  /// New for each runtime. It is all that tells the simulated mode from the threaded.
  std::shared_ptr<Scheduler> scheduler;
  /// Is shown the engine before its first run.
  std::function<void(const std::shared_ptr<Engine>&)> on_start;
};

std::shared_ptr<Engine> start_engine(const Scenario& scenario, const Setting& setting,
                                     RuntimeOptions options);

/// Gives a ledger in which every run has its outcome. Throws a Violation for a hang, a future that
/// does not settle exactly once, or anything left in the rendezvous or the allocators.
Ledger play(const Scenario& scenario, const Setting& setting);

}  // namespace rondo::stress
