// A runtime on a scheduler of the harness's choosing, and what a trial asks of it from inside.
#pragma once

#include <functional>
#include <memory>

#include "actor/scheduler.hpp"
#include "cards.hpp"
#include "rondo/runtime.hpp"
#include "runtime/plan/binding.hpp"
#include "scenario.hpp"

namespace rondo::stress {

struct Setting {
  /// New for each runtime. It is all that tells the simulated mode from the threaded.
  std::shared_ptr<Scheduler> scheduler;
  /// Is shown the engine before its first run.
  std::function<void(const std::shared_ptr<Engine>&)> on_start;
  Rig rig;
  bool is_real_time = false;
  PlanTuning plan{};
  bool optimizes = true;
};

/// The scenario gives the devices and the tuning of collectives.
std::unique_ptr<Runtime> start_runtime(const Scenario& scenario, const Setting& setting,
                                       RuntimeOptions options = {});

/// Lets the runtime work for that long, by its scheduler's clock.
void pause(const Runtime& runtime, Duration time);

/// The instances in the rendezvous, once it has handled all that it has been sent so far.
std::size_t count_instances(const Runtime& runtime);

}  // namespace rondo::stress
