// Keeping a job that has diverged from saving over its last good checkpoint.
#pragma once

#include <filesystem>

#include "program/checkpoint_file.hpp"

namespace rondo {

/// Throws `failed_precondition` if a variable holds NaN, and held none in the checkpoint at `path`.
/// That file is read only if some variable does.
void check_no_new_nan(const std::filesystem::path& path, const SavedVariables& variables);

}  // namespace rondo
