// What one process writes for one save of a checkpoint. Every call waits for the disk.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>

#include "files/safetensors.hpp"
#include "program/checkpoint/saved_state.hpp"
#include "program/checkpoint/shards.hpp"

namespace rondo {

class SaveFiles {
 public:
  /// `check` is called between blocks, and throws to give the save up.
  SaveFiles(const std::filesystem::path& path, std::function<void()> check)
      : path_(path), folder_(path), check_(std::move(check)) {}

  /// For process 0 of several: makes the save's folder, and gives its name.
  const std::string& begin_with_shards();
  /// Gives the shard's checksum.
  [[nodiscard]] std::string write_shard(const std::string& save, std::uint32_t process,
                                        TensorFile tensors);

  // The calls below are for process 0.

  /// `state` has all the tensors that `shards` does not list. It throws if one of `with_nan` has
  /// turned NaN since the last save.
  void write_draft(Checkpoint state, const ShardList& shards,
                   const std::set<std::string>& with_nan);
  /// Puts the draft in the checkpoint's place.
  void commit() { draft_->commit(); }
  /// Removes the files of this save or of the one before, whichever is not the checkpoint now.
  void clean_up() noexcept;

 private:
  std::string write(AtomicFile& file, TensorFile contents, bool has_shards);

  std::filesystem::path path_;
  ShardFolder folder_;
  std::function<void()> check_;
  /// The names of the folders, where there are any.
  std::string save_;
  std::string previous_save_;
  std::optional<AtomicFile> draft_;
};

}  // namespace rondo
