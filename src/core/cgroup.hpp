// The limits that the process's cgroups and their ancestors set, in version 1 or 2. What cannot be
// read sets no limit. Nothing is remembered, since limits change. Paths are taken below `root`.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace rondo {

/// The tightest CPU quota, rounded up to whole cores.
std::optional<std::size_t> quota_cores(const std::string& root = {});

/// The tightest limit on memory.
std::optional<std::size_t> quota_bytes(const std::string& root = {});

}  // namespace rondo
