// Tensors that stay in their files, as read-only memory maps.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <vector>

#include "core/descriptor.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

/// A map shows what another program writes into its file. So what has been computed from these
/// tensors can be trusted only once `check_unchanged` has passed.
class MappedFiles {
 public:
  /// What to do with elements at an offset that is no multiple of their size, as those of a .npz
  /// file mostly are. No kernel may be given a tensor that is misaligned: only its bytes may be
  /// read.
  enum class Misaligned : std::uint8_t { read, map };

  MappedFiles() = default;
  explicit MappedFiles(Misaligned misaligned) : misaligned_(misaligned) {}

  /// The elements at `offset` of an open file, or no tensor if they are better read. The tensor is
  /// never unique, so no kernel writes to it, and is held as state, so the host only gets copies.
  [[nodiscard]] Tensor map(const std::filesystem::path& path, int descriptor, std::size_t offset,
                           const TensorType& type);
  /// Throws `failed_precondition` if a file has been written in place. Safe from any thread.
  void check_unchanged() const;

 private:
  struct File {
    std::filesystem::path path;
    /// The descriptor follows the file that was mapped, whatever takes its name.
    Descriptor descriptor;
    struct stat status;
  };

  [[nodiscard]] bool watch(const std::filesystem::path& path, int descriptor,
                           const struct stat& status);

  Misaligned misaligned_ = Misaligned::read;
  std::vector<File> files_;
};

inline bool is_misaligned(const Tensor& tensor) noexcept {
  return reinterpret_cast<std::uintptr_t>(tensor.data()) % size_of(tensor.dtype()) != 0;
}

}  // namespace rondo
