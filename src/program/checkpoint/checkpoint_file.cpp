#include "program/checkpoint/checkpoint_file.hpp"

#include <algorithm>

#include "core/box.hpp"
#include "core/fail.hpp"
#include "core/stand_in.hpp"
#include "files/file_kind.hpp"
#include "program/checkpoint/seal.hpp"
#include "program/checkpoint/state_text.hpp"

namespace rondo {
namespace {

// The reader would refuse another kind of file too, but with advice on how to convert weights.
SafetensorsReader open_checkpoint(const std::filesystem::path& path, const std::stop_token& stop) {
  refuse_wrong_kind(path, FileRole::checkpoint, '"' + path.string() + '"');
  return SafetensorsReader(path, stop);
}

}  // namespace

CheckpointFile::CheckpointFile(const std::filesystem::path& path, const std::stop_token& stop)
    : path_(path), stop_(stop), reader_(open_checkpoint(path, stop)) {
  const std::string checksum = check_seal(reader_);
  reader_.naming_file([&] {
    std::map<std::string, std::string> metadata = reader_.metadata();
    if (metadata.contains(checkpoint_shards_key))
      list_ = ShardList::from(metadata[checkpoint_shards_key]);
    if (!metadata.contains(checkpoint_state_key))
      refuse("it has no {}, so it may be only one shard of a checkpoint", checkpoint_state_key);
    state_ =
        state_from(metadata[checkpoint_state_key], reader_.names().size() + list_.tensors.size());
  });
  state_.checksum = checksum;
  for (const auto& [name, place] : tensors_of(state_)) {
    const TensorType type = type_of(name);
    *place.tensor = place.variable != nullptr ? stand_in(type) : read(name);
  }
  reader_.naming_file([&] { check_shares(); });
}

TensorType CheckpointFile::type_of(const std::string& name) const {
  if (const auto found = list_.tensors.find(name); found != list_.tensors.end())
    return found->second.type;
  if (!std::ranges::binary_search(reader_.names(), name))
    reader_.naming_file([&] { refuse("it lacks the tensor \"{}\"", name); });
  return reader_.type(name);
}

void CheckpointFile::check_shares() const {
  for (const auto& [name, variable] : state_.variables) {
    for (std::size_t copy = 0; variable.shares && copy < variable.copies.size(); ++copy) {
      const Tensor& share = variable.copies[copy];
      if (share.dtype() != variable.copies[0].dtype() ||
          !lies_within(variable.shares->starts[copy], share.shape(), variable.shares->whole))
        refuse("share {} of variable \"{}\" does not fit the whole", copy, name);
    }
  }
}

CheckpointFile::Shard& CheckpointFile::open_shard(std::uint32_t process) try {
  if (const auto found = shards_.find(process); found != shards_.end()) return found->second;
  Shard shard{SafetensorsReader(ShardFolder(path_).shard(list_.save, process), stop_)};
  return shards_.emplace(process, std::move(shard)).first->second;
} catch (const Error& error) {
  // A host takes `not_found` as leave to start afresh.
  if (error.code() != Code::not_found) throw;
  refuse(
      "\"{}\" lacks a shard: {}; copy or move a checkpoint together with its .shards folder, or "
      "make one file of it with rondo export",
      path_.string(), error.what());
}

void CheckpointFile::open_shards() {
  for (const auto& [process, checksum] : list_.checksums) open_shard(process);
}

const SafetensorsReader& CheckpointFile::reader_of(const std::string& name) {
  const auto listed = list_.tensors.find(name);
  if (listed == list_.tensors.end()) return reader_;
  const auto& [process, type] = listed->second;
  Shard& shard = open_shard(process);
  const SafetensorsReader& reader = shard.reader;
  shard.is_checked = shard.is_checked || check_seal(reader) == list_.checksums.at(process);
  if (!shard.is_checked || !std::ranges::binary_search(reader.names(), name) ||
      reader.type(name) != type) {
    reader.naming_file([&] { refuse("it is not the shard that \"{}\" lists", path_.string()); });
  }
  return reader;
}

Tensor CheckpointFile::read_part(const std::string& variable, std::span<const std::int64_t> starts,
                                 const Shape& shape) {
  constexpr std::size_t most_bytes_a_read = std::size_t{4} << 20;
  const SavedVariable& saved = state_.variables.at(variable);
  if (shape.rank() == 0) return read(copy_name(variable, 0, saved.copies.size()));
  Tensor part(saved.copies[0].dtype(), shape);
  const Box wanted{{starts.begin(), starts.end()}, shape};
  std::vector<Box> filled;
  std::int64_t missing = part.count();
  for (std::size_t copy = 0; copy < saved.copies.size(); ++copy) {
    const Box share{
        saved.shares ? saved.shares->starts[copy] : std::vector<std::int64_t>(shape.rank()),
        saved.copies[copy].shape()};
    const Box common = intersection(wanted, share);
    const auto overlaps = [&](const Box& other) {
      return intersection(common, other).shape.count() > 0;
    };
    // Members along a mesh's other axes have the same share.
    if (common.shape.count() == 0 || std::ranges::any_of(filled, overlaps)) continue;
    filled.push_back(common);
    missing -= common.shape.count();
    const std::string name = copy_name(variable, copy, saved.copies.size());
    const std::size_t row_bytes =
        saved.copies[copy].bytes() / static_cast<std::size_t>(share.shape[0]);
    const auto rows_a_read = static_cast<std::int64_t>(most_bytes_a_read / row_bytes + 1);
    Box rows = share;
    for (std::int64_t done = 0; done < common.shape[0]; done += rows_a_read) {
      rows.starts[0] = common.starts[0] + done;
      rows.shape[0] = std::min(rows_a_read, common.shape[0] - done);
      const Part in_share{rows.starts[0] - share.starts[0], rows.shape[0]};
      copy_common(reader_of(name).read(name, nullptr, in_share), rows, part, wanted);
    }
  }
  if (missing == 0) return part;
  fail(Code::failed_precondition, "the shares of variable \"{}\" in \"{}\" do not cover all of it",
       variable, path_.string());
}

}  // namespace rondo
