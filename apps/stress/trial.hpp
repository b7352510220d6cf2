// One playing of a scenario's script on a runtime of its own.
#pragma once

#include "ledger.hpp"
#include "setting.hpp"

namespace rondo::stress {

/// Gives a ledger in which every run has its outcome. Throws a Violation for a hang, a future that
/// does not settle exactly once, or anything left in the rendezvous or the allocators.
Ledger play(const Scenario& scenario, const Setting& setting);

}  // namespace rondo::stress
