// One tensor of a file, whose first bytes tell its format.
#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>

#include "rondo/tensor.hpp"

namespace rondo {

struct TensorSource {
  std::filesystem::path file;
  /// Which of a safetensors file's. Without a name, the one called `fallback`, or without
  /// that its only one.
  std::optional<std::string> name{};
  std::string fallback{};

  auto operator<=>(const TensorSource&) const = default;
};

/// Throws an Error that names the file and what is wrong with it.
Tensor read_tensor_file(const TensorSource& source, const std::stop_token& stop = {});
/// The same for the header alone.
TensorType read_tensor_type(const TensorSource& source);

/// Whether a file holds `declared` as `found`: .npy has no bf16, which is saved as f32.
constexpr bool is_saved_as(DType declared, DType found) noexcept {
  return declared == DType::bf16 && found == DType::f32;
}
/// Undoes that, if it changes no element. Otherwise it gives the tensor as it is.
Tensor as_declared(Tensor tensor, DType declared);

}  // namespace rondo
