// Tensors in the files of NumPy and of safetensors. Every call is safe from any thread, and throws
// an Error that names the file.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/export.h"
#include "rondo/tensor.hpp"

namespace rondo {

/// From a .npy, .npz, IDX or safetensors file. Without a name, it must hold only one tensor.
[[nodiscard]] RONDO_API Tensor load_tensor(const std::filesystem::path& file,
                                           const std::optional<std::string>& name = {});

/// In alphabetical order. Only a safetensors or .npz file has any.
[[nodiscard]] RONDO_API std::vector<std::string> tensor_names(const std::filesystem::path& file);

/// Writes the tensor as .npy. That has no bf16, which is written as the f32 of equal value. A file
/// that is there already is replaced in one step, or not at all.
RONDO_API void save_tensor(const Tensor& tensor, const std::filesystem::path& file);

/// Writes the tensors as safetensors, whose names must be UTF-8. A file that is there already is
/// replaced in one step, or not at all.
RONDO_API void save_tensors(const std::map<std::string, Tensor>& tensors,
                            const std::filesystem::path& file);

// For the `rondo` command.
namespace detail {
/// Without a name, the tensor that `--input` takes for that node.
[[nodiscard]] RONDO_API Tensor load_input(const std::filesystem::path& file,
                                          const std::optional<std::string>& name,
                                          const std::string& node);
/// For two tensors in the host's memory.
[[nodiscard]] RONDO_API bool have_same_bits(const Tensor& left, const Tensor& right);
/// Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] RONDO_API std::string json_string(std::string_view text);
}  // namespace detail

}  // namespace rondo
