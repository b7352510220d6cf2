// Splitting a program whose graphs are written for one device over its mesh.
#pragma once

#include "program/reader/declarations.hpp"

namespace rondo {

/// Replaces its graphs and its variables. Each member then gives the whole of each output.
void shard_program(ProgramDefinition& program, const Declarations& declarations,
                   const OpRegistry& registry);

}  // namespace rondo
