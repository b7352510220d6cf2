#include "program/attachments.hpp"

#include "core/digest.hpp"
#include "core/hash.hpp"
#include "rondo/tensor_file.hpp"

namespace rondo {

std::filesystem::path read_path(const YamlValue& mapping, std::string_view key,
                                const std::filesystem::path& folder) {
  const YamlValue& value = mapping.at(key);
  return value.about("key", key, [&] {
    if (value.text().find('\0') != std::string_view::npos) value.refuse("a path cannot hold NUL");
    return value.source->is_override ? std::filesystem::path(value.text()) : folder / value.text();
  });
}

TensorSource read_source(const YamlValue& mapping, const std::filesystem::path& folder,
                         std::string_view fallback) {
  TensorSource source{read_path(mapping, "file", folder), {}, std::string(fallback)};
  if (mapping.find("tensor") != nullptr) source.name = mapping.at("tensor").text();
  return source;
}

Tensor Attachments::read(const YamlValue& mapping, std::string_view owner) {
  TensorSource source = read_source(mapping, folder_, owner);
  return mapping.here([&] {
    if (source.name || tensor_names(source.file).empty()) source.fallback.clear();
    Tensor& tensor = tensors_[source];
    if (tensor) return tensor;
    tensor = read_tensor_file(source, stop_);
    digest_ = mix(digest_, digest_of(tensor));
    return tensor;
  });
}

}  // namespace rondo
