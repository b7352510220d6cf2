// How many cores the process may really use. Nothing is remembered, since both limits can change.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace rondo {

/// The tightest CPU quota, rounded up to whole cores, of the process's cgroups and their ancestors,
/// in either version. What cannot be read sets no limit. Paths are taken below `root`.
std::optional<std::size_t> quota_cores(const std::string& root = {});

/// The cores in the process's affinity mask, or its quota if that is less. At least one.
std::size_t usable_cores(const std::string& root = {});

}  // namespace rondo
