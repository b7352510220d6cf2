// Tensors that stay in their files, as read-only memory maps.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <vector>

#include "core/descriptor.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

/// A map shows what another program writes into its file. So what has been computed from these
/// tensors can be trusted only once `check_unchanged` has passed.
class MappedFiles {
 public:
  /// The elements at `offset` of an open file, or no tensor if they are better read. The tensor is
  /// never unique, so no kernel writes to it, and is held as state, so the host only gets copies.
  [[nodiscard]] Tensor map(const std::filesystem::path& path, int descriptor, std::size_t offset,
                           const TensorType& type);
  /// Throws `failed_precondition` if a file has been written in place. Safe from any thread.
  void check_unchanged() const;

 private:
  struct File {
    std::filesystem::path path;
    /// It follows the file that was mapped, whatever takes its name.
    Descriptor descriptor;
    struct stat status;
  };

  [[nodiscard]] bool watch(const std::filesystem::path& path, int descriptor,
                           const struct stat& status);

  std::vector<File> files_;
};

}  // namespace rondo
