// A scenario as a program file.
#pragma once

#include <string>
#include <vector>

#include "scenario.hpp"

namespace rondo::stress {

/// The submissions of each step, with the steps in order.
std::vector<std::vector<Action>> submissions_by_step(const Scenario& scenario);

/// Each run is a graph whose step is a constant, and the runs of one step go `together`. A program
/// cannot cancel, pause or reset, so the host's script is given as a comment.
/// With `uses_until`, the entry `busy_entry` also gets a graph that meets nobody and never ends.
std::string program_text(const Scenario& scenario, std::optional<std::size_t> busy_entry = {});

}  // namespace rondo::stress
