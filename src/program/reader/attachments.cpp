#include "program/reader/attachments.hpp"

#include "core/digest.hpp"
#include "core/hash.hpp"
#include "core/holder.hpp"

namespace rondo {

std::filesystem::path read_path(const YamlValue& mapping, std::string_view key,
                                const std::filesystem::path& folder) {
  const YamlValue& value = mapping.at(key);
  return value.about("key", key, [&] { return read_path(value, folder); });
}

std::filesystem::path read_path(const YamlValue& value, const std::filesystem::path& folder) {
  if (value.text().find('\0') != std::string_view::npos) value.refuse("a path cannot hold NUL");
  const Source& source = *value.source;
  if (source.is_override) return value.text();
  const bool is_included = source.folder && folder == source.attachments->folder();
  return (is_included ? *source.folder : folder) / value.text();
}

TensorSource read_source(const YamlValue& mapping, const std::filesystem::path& folder,
                         std::string_view fallback) {
  TensorSource source{read_path(mapping, "file", folder), {}, std::string(fallback)};
  if (mapping.find("tensor") != nullptr) source.name = mapping.at("tensor").text();
  return source;
}

std::shared_ptr<const MappedFiles> Attachments::map_all_but(
    std::unordered_set<std::string_view> variables) {
  written_ = std::move(variables);
  return mapped_ = std::make_shared<MappedFiles>();
}

Tensor Attachments::read(const YamlValue& mapping, const YamlValue& owner,
                         std::optional<DType> declared) {
  const std::string_view name = owner.at("name").text();
  const TensorSource given = read_source(mapping, folder_, name);
  const bool is_written = owner.find("op") == nullptr && written_.contains(name);
  return mapping.here([&] {
    const TensorSource source = reader_.resolve(given);
    const bool is_narrowed = declared == DType::bf16 && reader_.type(source).dtype != declared;
    const bool may_map = !is_written && !is_narrowed;
    auto& [tensor, digest] = attachments_[{source, may_map}];
    if (!tensor) {
      tensor = for_state(reader_.read(source, may_map ? mapped_.get() : nullptr));
      digest = std::async(std::launch::deferred,
                          [held = tensor]() mutable { return digest_of(std::exchange(held, {})); });
    }
    uses_.push_back({std::string(name), source.file.string(), digest});
    if (!is_narrowed) return tensor;
    // A digest that is still to be made would keep the wider original in memory.
    digest.wait();
    return as_declared(tensor, *declared);
  });
}

std::vector<std::filesystem::path> Attachments::files() const {
  std::vector<std::filesystem::path> files;
  files.reserve(attachments_.size());
  for (const auto& [key, attachment] : attachments_) files.push_back(key.first.file);
  return files;
}

LazyContents Attachments::take_contents(std::string_view kind) {
  return std::async(std::launch::deferred,
                    [kind = std::string(kind), uses = std::exchange(uses_, {})] {
                      Contents contents;
                      for (const auto& [owner, file, digest] : uses) {
                        Content& content = contents[content_name(kind, owner)];
                        content = {mix(content.digest, digest.get()), file};
                      }
                      return contents;
                    });
}

}  // namespace rondo
