// Saving variables to a file that survives a crash, and going on from it. For a program file, see
// CheckpointOptions in program.hpp.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "rondo/export.h"
#include "rondo/runtime.hpp"
#include "rondo/variable.hpp"

namespace rondo {

/// Writes the variables as the ordered runs started so far leave them, the host's `step`, and the
/// position of the runtime's random numbers. Each variable needs a name of its own. If it throws,
/// the file is as it was: so it does for a variable that a failed run has half updated, or that has
/// turned NaN since the file was written. No other job can save there until this runtime ends or
/// saves elsewhere.
///
/// Saving and restoring block, so they are not for a kernel or a callback, and no other thread may
/// start work on the variables meanwhile. With several processes, all make the same calls.
RONDO_API void save_checkpoint(Runtime& runtime, const std::filesystem::path& file,
                               const std::vector<Variable>& variables, std::uint64_t step = 0);

/// Saves as `save_checkpoint` does, but returns once it has hold of the values, and writes in the
/// background. Runs may update the variables meanwhile, which then take their memory twice. The
/// future settles when the file is in place, or with what the write fails with. A further save or
/// restore, and the runtime's end, wait for that.
RONDO_API Future<void> save_checkpoint_async(Runtime& runtime, const std::filesystem::path& file,
                                             const std::vector<Variable>& variables,
                                             std::uint64_t step = 0);

/// Puts back what `save_checkpoint` saved, and gives the step. A variable that a `Partitioner` has
/// split may have been saved whole, or under another split. A file that is missing (`not_found`),
/// damaged or of other variables is an Error that changes nothing.
RONDO_API std::uint64_t restore_checkpoint(Runtime& runtime, const std::filesystem::path& file,
                                           const std::vector<Variable>& variables);

/// Writes a checkpoint and its shards as one safetensors file, in which each split variable is one
/// tensor. That file is a checkpoint too. It has one tensor in memory at a time.
RONDO_API void export_checkpoint(const std::filesystem::path& checkpoint,
                                 const std::filesystem::path& file);

}  // namespace rondo
