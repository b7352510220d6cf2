#include "generate/model/weight_files.hpp"

#include <algorithm>
#include <set>

#include "files/file_kind.hpp"
#include "generate/model/settings.hpp"

namespace rondo::generation {
namespace {

// A link whose target is gone counts, so that the message is about that link.
bool has_entry(const std::filesystem::path& path) {
  std::error_code taken_as_absent;
  return exists(symlink_status(path, taken_as_absent));
}

WeightsFile open_weights(const std::filesystem::path& file) {
  check_downloaded(file);
  return WeightsFile(file);
}

// Links are still followed: in Hugging Face's cache every file is one.
bool stays_in_folder(const std::string& name) {
  const std::filesystem::path path(name);
  return !name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
         std::ranges::count(path, "..") == 0;
}

// As `; pytorch_model.bin is a PyTorch file...`, if the folder has weights in another format.
std::string describe_other_weights(const std::filesystem::path& folder) {
  const std::set<std::filesystem::path> extensions{".bin", ".gguf", ".h5", ".onnx", ".pt", ".pth"};
  std::set<std::filesystem::path> files;
  std::error_code taken_as_empty;
  for (const auto& entry : std::filesystem::directory_iterator(folder, taken_as_empty)) {
    const std::filesystem::path& file = entry.path();
    if (extensions.contains(file.extension()) && file.filename() != "training_args.bin")
      files.insert(file);
  }
  for (const std::filesystem::path& file : files) {
    if (const auto kind = describe_wrong_kind(file, FileRole::safetensors))
      return "; " + file.filename().string() + " is " + *kind;
  }
  return {};
}

}  // namespace

void WeightFiles::open(const std::filesystem::path& folder, Problems& problems) {
  const std::string single = "model.safetensors";
  const std::string index = single + ".index.json";
  if (has_entry(folder / single)) {
    std::optional<WeightsFile>& file = files_[single] = open_weights(folder / single);
    for (const std::string& name : file->names()) homes_[name] = &file;
  } else if (has_entry(folder / index)) {
    open_shards(folder / index, problems);
  } else {
    throw Error(Code::not_found, "the weights are missing: there is no " + single + " and no " +
                                     index + describe_other_weights(folder));
  }
}

void WeightFiles::open_shards(const std::filesystem::path& index, Problems& problems) {
  const Settings shards = Settings(index, problems).object("weight_map");
  const std::vector<std::string> tensors = shards.keys();
  if (tensors.empty())
    throw Error(Code::invalid_argument, index.filename().string() + " has no \"weight_map\"");
  for (const std::string& tensor : tensors) {
    const std::string shard = shards.text(tensor);
    const auto [entry, is_new] = files_.try_emplace(shard);
    std::optional<WeightsFile>& file = entry->second;
    if (is_new && !stays_in_folder(shard)) {
      shards.reject(tensor, "is \"" + shard + "\", which is no file in the model's folder");
    } else if (is_new) {
      problems.attempt([&] { file = open_weights(index.parent_path() / shard); });
    }
    if (!file || std::ranges::binary_search(file->names(), tensor)) homes_[tensor] = &file;
  }
}

std::vector<std::string> WeightFiles::names() const {
  std::vector<std::string> all;
  all.reserve(homes_.size());
  for (const auto& [name, home] : homes_) all.push_back(name);
  return all;
}

std::optional<TensorType> WeightFiles::type(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const std::optional<WeightsFile>& file = *homes_.at(name);
  return file ? std::optional(file->type(name)) : std::nullopt;
}

Tensor WeightFiles::rows(const std::string& name, std::int64_t first, std::int64_t count) {
  const std::lock_guard lock(mutex_);
  return homes_.at(name)->value().rows(name, first, count);
}

void WeightFiles::check_unchanged() const {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, file] : files_) file.value().check_unchanged();
}

}  // namespace rondo::generation
