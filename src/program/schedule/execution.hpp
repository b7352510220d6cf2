// The two halves of Program::run, for a caller that has several processes on one thread.
#pragma once

#include <functional>
#include <memory>

#include "rondo/program.hpp"

namespace rondo {

struct RunMemory;

struct PreparedProgram {
  /// Settles when every process has prepared. Its failure is the program's refusal.
  Future<void> agreed;
  /// Call it once, if `agreed` has succeeded.
  std::function<Future<ProgramResult>()> start;
};

/// With a `memory`, the program starts from what the processes' memories hold, and leaves its own
/// state there when it ends. Keep the result until `agreed` has settled.
PreparedProgram prepare_program(const Program& program, Runtime& runtime, ProgramRunOptions options,
                                std::shared_ptr<RunMemory> memory = {});

}  // namespace rondo
