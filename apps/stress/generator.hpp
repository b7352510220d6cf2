// Scenarios from seeds. graph_generator.cpp makes the graphs, which are sound; variants.cpp makes
// unsound copies of them; and script_generator.cpp decides what the host does, and what goes wrong.
#pragma once

#include <cstdint>

#include "random.hpp"
#include "scenario.hpp"

namespace rondo::stress {

Scenario generate(std::uint64_t seed);

struct GraphWishes {
  /// The most rows of a payload.
  std::int64_t most_rows = 0;
  /// A trap is set for each of these steps.
  std::vector<std::int64_t> failing_steps;
};

/// A scenario without a script. One run of each graph makes a step that cannot deadlock, in
/// whatever order the runs are submitted.
Scenario generate_graphs(Random& random, const GraphWishes& wishes);

// Each variant below uses keys as often as `graph` does, so the step after it pairs rightly.

/// One keyed node has another op, type or attribute.
Operations with_mismatch(Random& random, const Scenario& scenario, Operations graph);
/// Keyed nodes and state ops follow one another in a new order, which may well be a deadlock.
Operations tangled(Random& random, Operations graph);
/// The graph first reads a variable that may be another graph's, and so waits for that graph's
/// turn.
Operations with_borrowed_variable(Random& random, const Scenario& scenario, Operations graph);
Operations with_timeouts(Random& random, Operations graph);

/// A graph that assigns every variable.
Operations restoration(const Scenario& scenario);

}  // namespace rondo::stress
