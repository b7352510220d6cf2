// `rondo run`.
#pragma once

#include <functional>
#include <optional>

#include "files.hpp"
#include "job.hpp"
#include "signals.hpp"

namespace rondo::command {

struct LoadedProgram {
  Program program;
  /// Without `inputs`, the run reads the files that the arguments name.
  std::optional<NamedTensors> inputs;
};

/// What `load` throws is the failure of all the job's processes.
void run_program(const std::function<LoadedProgram()>& load, const Arguments& arguments,
                 Signals& signals, Standing& standing);

}  // namespace rondo::command
