// Where a save by several processes keeps its files. Each save has a folder of its own in
// `PATH.shards`, with a *shard* from each process that has much to store. The file at `PATH` is
// written there too, lists the shards, and makes the save visible when it is moved into place.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "rondo/shape.hpp"

namespace rondo {

struct ShardedTensor {
  std::uint32_t process = 0;
  TensorType type;
};

struct ShardList {
  /// Throws `invalid_argument` if the text is malformed.
  [[nodiscard]] static ShardList from(const std::string& text);
  [[nodiscard]] std::string text() const;

  /// The name of the save's folder.
  std::string save;
  /// By the process that wrote the shard.
  std::map<std::uint32_t, std::string> checksums{};
  std::map<std::string, ShardedTensor> tensors{};
};

/// Only process 0 makes and removes folders, while it has the checkpoint's lock.
class ShardFolder {
 public:
  explicit ShardFolder(const std::filesystem::path& checkpoint);

  [[nodiscard]] std::filesystem::path shard(const std::string& save, std::uint32_t process) const;
  /// Where the file that is to be at `PATH` is written.
  [[nodiscard]] std::filesystem::path draft(const std::string& save) const;

  /// Makes a folder that is as private as the checkpoint, and gives its name.
  [[nodiscard]] std::string begin_save() const;
  /// The save that the checkpoint lists, or an empty name. Nothing if that cannot be told.
  [[nodiscard]] std::optional<std::string> current_save() const noexcept;
  /// Removes the save unless the checkpoint lists it, or may. One that it lists is marked complete.
  void remove_unless_current(const std::string& save) const noexcept;
  /// Throws `failed_precondition` if the checkpoint's own file is missing beside a complete save,
  /// whose shards may then be the only copy of a checkpoint that has been renamed.
  void check_is_not_orphaned() const;
  /// Whether the file is somewhere in the folder.
  [[nodiscard]] bool contains(const std::filesystem::path& file) const;
  /// Removes what killed saves have left. A process that froze during one of those can then no
  /// longer complete it.
  void remove_leftovers() const noexcept;

 private:
  std::filesystem::path checkpoint_;
  std::filesystem::path folder_;
};

}  // namespace rondo
