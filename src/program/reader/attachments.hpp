// The other files that a program file names.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <stop_token>
#include <unordered_set>
#include <vector>

#include "files/tensor_file.hpp"
#include "program/contents.hpp"
#include "program/yaml/value.hpp"

namespace rondo {

/// A relative path starts at `folder`, unless an override gave it, which was typed in the working
/// directory.
std::filesystem::path read_path(const YamlValue& mapping, std::string_view key,
                                const std::filesystem::path& folder);

/// The path that `value` holds. In an included file, the program's own folder stands for that
/// file's.
std::filesystem::path read_path(const YamlValue& value, const std::filesystem::path& folder);

/// From the keys `file` and `tensor`.
TensorSource read_source(const YamlValue& mapping, const std::filesystem::path& folder,
                         std::string_view fallback);

/// The tensors that stand in a program as `{file: ...}`. Each is read once, however often it is
/// named.
class Attachments {
 public:
  Attachments() = default;
  Attachments(std::filesystem::path folder, std::stop_token stop)
      : folder_(std::move(folder)), reader_(std::move(stop)) {}

  /// From here on large tensors are mapped, but for the first values of the variables named.
  std::shared_ptr<const MappedFiles> map_all_but(std::unordered_set<std::string_view> variables);
  /// `owner` is the node or the variable. The tensor has the `declared` dtype if `as_declared` can
  /// give it that.
  Tensor read(const YamlValue& mapping, const YamlValue& owner, std::optional<DType> declared);

  /// A variable that an optimiser may update is never mapped.
  void note_written(std::string_view variable) { written_.insert(variable); }

  [[nodiscard]] const std::filesystem::path& folder() const noexcept { return folder_; }
  [[nodiscard]] std::vector<std::filesystem::path> files() const;
  /// Of what has been read since the last call. `kind` is what the owners are.
  [[nodiscard]] LazyContents take_contents(std::string_view kind);
  [[nodiscard]] const std::stop_token& stop() const noexcept { return reader_.stop(); }

 private:
  struct Attachment {
    Tensor tensor;
    std::shared_future<std::uint64_t> digest;
  };
  struct Use {
    std::string owner;
    std::string file;
    std::shared_future<std::uint64_t> digest;
  };

  std::filesystem::path folder_;
  TensorReader reader_;
  std::shared_ptr<MappedFiles> mapped_;
  std::unordered_set<std::string_view> written_;
  /// By the source, and by whether it may be mapped.
  std::map<std::pair<TensorSource, bool>, Attachment> attachments_;
  std::vector<Use> uses_;
};

}  // namespace rondo
