// Reading `early_stopping` and `keep_best` in a program's `run` list.
#pragma once

#include "program/definition.hpp"
#include "program/yaml/value.hpp"

namespace rondo {

/// Gives the strands their monitors, and adds the best copies to the variables. `program` must have
/// its schedule, its graphs and all its other variables.
void read_monitors(const YamlValue& root, ProgramDefinition& program);

}  // namespace rondo
