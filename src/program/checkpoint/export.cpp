// Making one file of a checkpoint and its shards.

#include "core/fail.hpp"
#include "core/stand_in.hpp"
#include "program/checkpoint/checkpoint_file.hpp"
#include "program/checkpoint/lock.hpp"
#include "program/checkpoint/seal.hpp"
#include "program/checkpoint/state_text.hpp"
#include "rondo/checkpoint.hpp"

namespace rondo {

void export_checkpoint(const std::filesystem::path& checkpoint,
                       const std::filesystem::path& file) try {
  CheckpointLock::check_free(file);
  if (ShardFolder(checkpoint).contains(file))
    refuse("\"{}\" is among the checkpoint's own shards; name another file", file.string());
  CheckpointFile source(checkpoint);
  source.open_shards();
  Checkpoint joined = source.state();
  for (auto& [name, variable] : joined.variables) {
    if (variable.shares && !variable.copies.empty())
      variable = {{stand_in({variable.copies[0].dtype(), variable.shares->whole})}, true};
  }
  TensorFile contents{.metadata = {{checkpoint_state_key, state_text(joined)}}};
  for (const auto& [name, place] : tensors_of(joined)) contents.tensors[name] = *place.tensor;
  const auto bytes_of = [&](const std::string& name, const Tensor& tensor, TakeBytes take) {
    const auto variable = source.state().variables.find(name);
    if (variable == source.state().variables.end() || !variable->second.shares)
      return source.read_bytes(name, take);
    const std::vector<std::int64_t> origin(tensor.shape().rank());
    own_bytes(name, source.read_part(name, origin, tensor.shape()), take);
  };
  const ShardFolder replaced(file);
  const std::string replaced_save = replaced.current_save().value_or("");
  AtomicFile written(file);
  seal(contents, CheckpointVersion::one_file, bytes_of);
  write_safetensors(written, contents, bytes_of);
  written.commit();
  replaced.remove_unless_current(replaced_save);
} catch (...) {
  throw Error(caught_status());
}

}  // namespace rondo
