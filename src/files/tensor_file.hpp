// One tensor of a file, whose first bytes tell its format.
#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>

#include "files/npz.hpp"
#include "files/safetensors.hpp"

namespace rondo {

struct TensorSource {
  std::filesystem::path file;
  /// Which of a safetensors or .npz file's. Without a name, the one called `fallback`, or without
  /// that its only one.
  std::optional<std::string> name{};
  std::string fallback{};
  /// For `--input`, which also takes a file's only tensor, and `x` for the fallback `graph/x`.
  bool is_input = false;

  auto operator<=>(const TensorSource&) const = default;
};

/// Parses a header once for all of a file's tensors. Errors name the file and what is wrong.
class TensorReader {
 public:
  explicit TensorReader(std::stop_token stop = {}) : stop_(std::move(stop)) {}

  /// One form for all the ways to ask for a tensor.
  [[nodiscard]] TensorSource resolve(const TensorSource& source);
  /// With `mapped`, the tensor stays in its file if it can.
  [[nodiscard]] Tensor read(const TensorSource& source, MappedFiles* mapped = nullptr);
  [[nodiscard]] TensorType type(const TensorSource& source);

  [[nodiscard]] const std::stop_token& stop() const noexcept { return stop_; }

 private:
  /// `safetensors_in` and `npz_in` give null for a file of another format.
  const SafetensorsReader* safetensors_in(const std::filesystem::path& file);
  const NpzArchive* npz_in(const std::filesystem::path& file);

  std::stop_token stop_;
  std::map<std::filesystem::path, SafetensorsReader> open_;
  std::map<std::filesystem::path, NpzArchive> archives_;
};

/// Whether a file holds `declared` as `found`: .npy has no bf16, which is saved as f32.
constexpr bool is_saved_as(DType declared, DType found) noexcept {
  return declared == DType::bf16 && found == DType::f32;
}
/// Undoes that, if it changes no element. Otherwise it gives the tensor as it is.
Tensor as_declared(Tensor tensor, DType declared);

}  // namespace rondo
