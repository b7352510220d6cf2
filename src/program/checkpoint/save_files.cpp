#include "program/checkpoint/save_files.hpp"

#include <algorithm>

#include "program/checkpoint/nan_guard.hpp"
#include "program/checkpoint/seal.hpp"
#include "program/checkpoint/state_text.hpp"

namespace rondo {

const std::string& SaveFiles::begin_with_shards() { return save_ = folder_.begin_save(); }

std::string SaveFiles::write(AtomicFile& file, TensorFile contents, bool has_shards) {
  constexpr std::size_t block_bytes = std::size_t{8} << 20;
  const auto bytes_of = [&](const std::string&, const Tensor& tensor, TakeBytes take) {
    for (std::size_t done = 0; done < tensor.bytes(); done += block_bytes) {
      check_();
      take({tensor.data() + done, std::min(block_bytes, tensor.bytes() - done)});
    }
  };
  std::string checksum =
      seal(contents, has_shards ? CheckpointVersion::with_shards : CheckpointVersion::one_file,
           bytes_of);
  write_safetensors(file, contents, bytes_of);
  file.sync();
  return checksum;
}

std::string SaveFiles::write_shard(const std::string& save, std::uint32_t process,
                                   TensorFile tensors) {
  AtomicFile file(folder_.shard(save, process));
  std::string checksum = write(file, std::move(tensors), true);
  file.commit();
  return checksum;
}

void SaveFiles::write_draft(Checkpoint state, const ShardList& shards,
                            const std::set<std::string>& with_nan) {
  check_no_new_nan(path_, with_nan);
  previous_save_ = folder_.current_save().value_or("");
  const bool has_shards = !shards.checksums.empty();
  if (!has_shards) merge_equal_copies(state.variables);
  TensorFile contents{.metadata = {{checkpoint_state_key, state_text(state)}}};
  if (has_shards) contents.metadata[checkpoint_shards_key] = shards.text();
  for (const auto& [name, place] : tensors_of(state)) {
    if (!shards.tensors.contains(name)) contents.tensors[name] = *place.tensor;
  }
  draft_.emplace(path_, save_.empty() ? std::filesystem::path() : folder_.draft(save_));
  write(*draft_, std::move(contents), has_shards);
}

void SaveFiles::clean_up() noexcept {
  draft_.reset();
  folder_.remove_unless_current(save_);
  folder_.remove_unless_current(previous_save_);
}

}  // namespace rondo
