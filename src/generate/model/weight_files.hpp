// A model's tensors by name, from one safetensors file or from the shards of an index.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "generate/model/problems.hpp"
#include "rondo/weights_file.hpp"

namespace rondo::generation {

/// After `open`, safe from any thread.
class WeightFiles {
 public:
  /// Notes each file that is missing or damaged, and throws if there is none to start from.
  void open(const std::filesystem::path& folder, Problems& problems);

  /// Whether the tensor is there, or belongs in a shard that has been noted as a problem.
  [[nodiscard]] bool lists(const std::string& name) const { return homes_.contains(name); }
  /// All that it lists, sorted.
  [[nodiscard]] std::vector<std::string> names() const;
  /// `type` and `rows` are for a tensor that is listed. One of a shard that is a problem has no
  /// type.
  [[nodiscard]] std::optional<TensorType> type(const std::string& name) const;
  [[nodiscard]] Tensor rows(const std::string& name, std::int64_t first, std::int64_t count);

  void check_unchanged() const;

 private:
  void open_shards(const std::filesystem::path& index, Problems& problems);

  mutable std::mutex mutex_;
  std::map<std::string, std::optional<WeightsFile>> files_;
  std::map<std::string, std::optional<WeightsFile>*> homes_;
};

}  // namespace rondo::generation
