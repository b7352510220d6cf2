// Keeping a job that has diverged from saving over its last good checkpoint.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "rondo/tensor.hpp"

namespace rondo {

bool holds_nan(const Tensor& tensor);

/// Throws `failed_precondition` if one of those variables held no NaN in the checkpoint at `path`.
/// That file is read only if there are any.
void check_no_new_nan(const std::filesystem::path& path, const std::set<std::string>& with_nan);

}  // namespace rondo
