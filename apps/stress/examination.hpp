// All that is done with one seed: its scenario is played and checked, and shrunk if that fails.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "coverage.hpp"
#include "simulator.hpp"
#include "trial.hpp"
#include "violation.hpp"

namespace rondo::stress {

/// Makes a setting whose choices follow from the seed.
using Mode = std::function<Setting(std::uint64_t seed, Submitters submitters)>;

Setting simulated(std::uint64_t seed, Submitters submitters = Submitters::host);
/// `mode`, with some devices on cards. See SimulatedMachine for the planted fault.
Mode on_cards(Mode mode, Cards cards, bool ignores_waits = false);

/// Some seeds also run the scenario as a program.
std::optional<Violation> examine(const Scenario& scenario, std::uint64_t seed, const Mode& mode,
                                 Coverage& coverage);

struct Counterexample {
  Scenario scenario;
  Violation violation;
};

/// A smaller scenario with a violation of the same kind. The mode must replay exactly.
Counterexample minimise(Counterexample found, std::uint64_t seed, const Mode& mode);

}  // namespace rondo::stress
