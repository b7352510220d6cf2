// Reading a checkpoint, of which a process need never hold more than its own variables' copies.
#pragma once

#include <filesystem>
#include <map>
#include <stop_token>

#include "files/safetensors.hpp"
#include "program/checkpoint/saved_state.hpp"
#include "program/checkpoint/shards.hpp"

namespace rondo {

/// Each call throws an Error that names the file, unless that is whole, of a known version, and
/// well formed. A shard is checked when it is first read.
class CheckpointFile {
 public:
  explicit CheckpointFile(const std::filesystem::path& path, const std::stop_token& stop = {});

  /// The copies of its variables are stand-ins.
  [[nodiscard]] const Checkpoint& state() const noexcept { return state_; }

  /// `read` and `read_bytes` take the names of `tensors_of`.
  [[nodiscard]] Tensor read(const std::string& name) { return reader_of(name).read(name); }
  void read_bytes(const std::string& name, TakeBytes take) {
    reader_of(name).read_bytes(name, take);
  }
  /// A part of a variable that has shares, or else one copy. It must lie within that.
  [[nodiscard]] Tensor read_part(const std::string& variable, std::span<const std::int64_t> starts,
                                 const Shape& shape);
  /// After this, a job that saves to the same path can no longer take a shard away.
  void open_shards();

 private:
  struct Shard {
    SafetensorsReader reader;
    bool is_checked = false;
  };

  [[nodiscard]] TensorType type_of(const std::string& name) const;
  void check_shares() const;
  Shard& open_shard(std::uint32_t process);
  const SafetensorsReader& reader_of(const std::string& name);

  std::filesystem::path path_;
  std::stop_token stop_;
  SafetensorsReader reader_;
  ShardList list_;
  /// By process.
  std::map<std::uint32_t, Shard> shards_;
  Checkpoint state_;
};

}  // namespace rondo
