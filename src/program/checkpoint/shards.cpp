#include "program/checkpoint/shards.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <vector>

#include "cluster/job/secret.hpp"
#include "core/buffer.hpp"
#include "core/fail.hpp"
#include "files/links.hpp"
#include "program/checkpoint/seal.hpp"

namespace rondo {
namespace {

constexpr std::string_view mark_of_complete_save = "complete";

// Nothing else is ever opened or removed as a save.
bool is_name_of_save(const std::string& name) {
  return name.size() == token_length &&
         name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

void sync_folder(const std::filesystem::path& folder, const std::filesystem::path& checkpoint) {
  const Descriptor opened(open((folder / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // EINVAL: this file system has no such thing for a folder.
  if (!opened.is_open() || (fsync(opened.number()) != 0 && errno != EINVAL))
    fail_to_write(checkpoint, errno);
}

TensorType sharded_type_from(const nlohmann::json& json) {
  const auto* const dtype =
      std::ranges::find(safetensors_dtypes, json.at("dtype").get<std::string>());
  if (dtype == safetensors_dtypes.end()) refuse("its rondo.shards has a dtype that Rondo lacks");
  const TensorType type{all_dtypes[static_cast<std::size_t>(dtype - safetensors_dtypes.begin())],
                        Shape(json.at("shape").get<std::vector<std::int64_t>>())};
  checked_bytes(type);
  return type;
}

}  // namespace

ShardList ShardList::from(const std::string& text) try {
  const nlohmann::json json = nlohmann::json::parse(text);
  ShardList list{json.at("save").get<std::string>()};
  if (!is_name_of_save(list.save)) refuse("its rondo.shards has a malformed name of a folder");
  for (const nlohmann::json& shard : json.at("files")) {
    const auto process = shard.at("process").get<std::uint32_t>();
    list.checksums[process] = shard.at("crc32").get<std::string>();
    for (const auto& tensor : shard.at("tensors").items())
      list.tensors[tensor.key()] = {process, sharded_type_from(tensor.value())};
  }
  return list;
} catch (const nlohmann::json::exception& error) {
  refuse("its rondo.shards is malformed: {:.200}", error.what());
}

std::string ShardList::text() const {
  std::map<std::uint32_t, nlohmann::json> by_process;
  for (const auto& [name, tensor] : tensors) {
    by_process[tensor.process][name] = {
        {"dtype", safetensors_dtypes[static_cast<std::size_t>(tensor.type.dtype)]},
        {"shape", std::vector(tensor.type.shape.begin(), tensor.type.shape.end())}};
  }
  nlohmann::json json{{"save", save}, {"files", nlohmann::json::array()}};
  for (const auto& [process, checksum] : checksums) {
    json["files"].push_back(
        {{"process", process}, {"crc32", checksum}, {"tensors", by_process[process]}});
  }
  return json.dump();
}

ShardFolder::ShardFolder(const std::filesystem::path& checkpoint)
    : checkpoint_(checkpoint), folder_(link_target(checkpoint) += ".shards") {}

std::filesystem::path ShardFolder::shard(const std::string& save, std::uint32_t process) const {
  return folder_ / save / fmt::format("{}.safetensors", process);
}

std::filesystem::path ShardFolder::draft(const std::string& save) const {
  return folder_ / save / "partial";
}

std::string ShardFolder::begin_save() const {
  std::string save = draw_token();
  struct stat old = {};
  const mode_t readers = stat(checkpoint_.c_str(), &old) == 0 ? old.st_mode & 0066 : 0066;
  if ((mkdir(folder_.c_str(), 0777) != 0 && errno != EEXIST) ||
      mkdir((folder_ / save).c_str(), S_IRWXU | readers | (readers & 0044) >> 2) != 0) {
    fail_to_write(folder_, errno);
  }
  sync_folder(folder_, checkpoint_);
  sync_folder(folder_.parent_path(), checkpoint_);
  return save;
}

std::optional<std::string> ShardFolder::current_save() const noexcept try {
  const SafetensorsReader reader(checkpoint_);
  const auto list = reader.metadata().find(checkpoint_shards_key);
  return list != reader.metadata().end() ? ShardList::from(list->second).save : std::string();
} catch (...) {
  if (caught_status().code() == Code::not_found) return std::string();
  return std::nullopt;
}

void ShardFolder::remove_unless_current(const std::string& save) const noexcept try {
  const std::optional<std::string> current = current_save();
  if (!is_name_of_save(save) || !current) return;
  if (*current == save) {
    std::ofstream(folder_ / save / mark_of_complete_save, std::ios::app).close();
    return;
  }
  remove_all(folder_ / save);
  // The folder stays if it has anything else.
  rmdir(folder_.c_str());
} catch (...) {
  // The failure is ignored: the next start tries again.
}

void ShardFolder::check_is_not_orphaned() const {
  std::error_code is_unusable;
  if (exists(checkpoint_, is_unusable) || is_unusable) return;
  for (const auto& save : std::filesystem::directory_iterator(folder_, is_unusable)) {
    if (!exists(save.path() / mark_of_complete_save, is_unusable)) continue;
    fail(Code::failed_precondition,
         "\"{}\" has the shards of a checkpoint, but \"{}\" is missing; if that file has moved, "
         "move the folder along with it, and otherwise remove the folder",
         folder_.string(), checkpoint_.string());
  }
}

bool ShardFolder::contains(const std::filesystem::path& file) const {
  const std::filesystem::path folder = weakly_canonical(absolute(folder_));
  return std::ranges::mismatch(folder, weakly_canonical(absolute(file))).in1 == folder.end();
}

void ShardFolder::remove_leftovers() const noexcept try {
  if (!is_directory(folder_)) return;
  std::vector<std::string> saves;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    if (is_name_of_save(entry.path().filename())) saves.push_back(entry.path().filename());
  }
  // The drafts go first, so that the checkpoint cannot come to list a save that is being removed.
  for (const std::string& save : saves) unlink(draft(save).c_str());
  for (const std::string& save : saves) remove_unless_current(save);
  rmdir(folder_.c_str());
} catch (...) {
  // The failure is ignored: a folder that cannot be used fails the first save.
}

}  // namespace rondo
