// Saving a program's model as a plain safetensors file, with each variable under its own name.
#pragma once

#include <cstdint>
#include <filesystem>

#include "files/table/saved_tables.hpp"
#include "program/definition.hpp"
#include "rondo/runtime.hpp"

namespace rondo {

/// Throws, before any work is done, if the file could not be written or would stay empty.
void check_weights_file(const ProgramDefinition& program, const std::filesystem::path& path);

/// Every process calls it once no run is in flight, with one `scope`. Process 0 gathers the
/// variables and writes them, and all get its outcome. The first two arguments must outlive that.
[[nodiscard]] Future<void> save_weights(const ProgramDefinition& program, Runtime& runtime,
                                        std::uint64_t scope, const std::filesystem::path& path,
                                        SavedTables tables);

}  // namespace rondo
