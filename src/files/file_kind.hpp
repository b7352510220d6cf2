// Telling a file of a well-known kind from its first bytes, so that a reader that was given the
// wrong file can say what that is, and what to do. The importers' libraries compile this too, so it
// uses only the public API.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace rondo {

/// What a reader expects its file to be.
enum class FileRole {
  program,
  tensor,
  table,
  safetensors,
  checkpoint,
  onnx_model,
  model_folder,
  json,
  /// Any contents may be right, so only a folder or a failed download is refused.
  any_contents,
};

/// As `a Parquet table, not a tensor file; save it as CSV...`, if `file` is of a known kind that
/// cannot have `role`. A file that cannot be read gives nothing, and is left to its reader; so is a
/// pipe, whose start would be lost.
std::optional<std::string> describe_wrong_kind(const std::filesystem::path& file, FileRole role);

/// Throws `invalid_argument` if `describe_wrong_kind` finds anything. The message calls the file
/// `name`.
void refuse_wrong_kind(const std::filesystem::path& file, FileRole role, std::string_view name);

}  // namespace rondo
