// The version and the checksum that each file of a checkpoint bears.
#pragma once

#include <string>

#include "files/safetensors.hpp"

namespace rondo {

/// Keys of a file's metadata.
inline constexpr const char* checkpoint_state_key = "rondo.state";
inline constexpr const char* checkpoint_shards_key = "rondo.shards";

/// A checkpoint that is one file has the first version, so that every release reads it.
enum class CheckpointVersion { one_file = 1, with_shards = 2 };

/// Adds them to the metadata, and gives the checksum.
std::string seal(TensorFile& file, CheckpointVersion version, TensorBytes bytes_of);

/// Gives the checksum. Throws unless the file is whole, and of a known version.
std::string check_seal(const SafetensorsReader& reader);

}  // namespace rondo
