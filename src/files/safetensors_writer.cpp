#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "core/fail.hpp"
#include "files/safetensors.hpp"

namespace rondo {
namespace {

using NamedTensor = std::pair<const std::string, Tensor>;

// None if it is not UTF-8.
std::optional<std::string> in_json_quotes(std::string_view text) try {
  return nlohmann::json(text).dump();
} catch (const nlohmann::json::type_error&) {
  return std::nullopt;
}

std::string header_text(std::string_view text) {
  if (auto quoted = in_json_quotes(text)) return *std::move(quoted);
  refuse("safetensors takes only UTF-8, and \"{}\" is not", escape_tensor_name(text));
}

std::string make_header(const TensorFile& contents, std::span<const NamedTensor* const> order) {
  std::string header = "{";
  const auto add_key = [&](std::string_view key) {
    if (header.back() != '{') header += ',';
    header += header_text(key) + ':';
  };
  if (!contents.metadata.empty()) {
    add_key(safetensors_metadata_key);
    header += '{';
    for (const auto& [key, value] : contents.metadata) {
      add_key(key);
      header += header_text(value);
    }
    header += '}';
  }
  std::size_t offset = 0;
  for (const NamedTensor* named : order) {
    const auto& [name, tensor] = *named;
    if (name == safetensors_metadata_key) refuse("a tensor cannot be called \"{}\"", name);
    add_key(name);
    header += fmt::format(R"({{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                          safetensors_dtypes[static_cast<std::size_t>(tensor.dtype())],
                          to_string(tensor.shape()), offset, offset + tensor.bytes());
    offset += tensor.bytes();
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');
  return header;
}

}  // namespace

void own_bytes(const std::string& /*name*/, const Tensor& tensor, TakeBytes take) {
  const Tensor on_host = tensor.to_host();
  take({on_host.data(), on_host.bytes()});
}

void write_safetensors(const std::filesystem::path& path, const TensorFile& contents) {
  AtomicFile file(path);
  write_safetensors(file, contents, [](auto&&... all) { own_bytes(all...); });
  file.commit();
}

void write_safetensors(AtomicFile& file, const TensorFile& contents, TensorBytes bytes_of) {
  // With the header padded and the widest elements first, each is aligned for a reader that maps.
  std::vector<const NamedTensor*> order;
  order.reserve(contents.tensors.size());
  for (const NamedTensor& named : contents.tensors) order.push_back(&named);
  std::ranges::stable_sort(order, std::greater{},
                           [](const NamedTensor* named) { return size_of(named->second.dtype()); });
  const std::string header = make_header(contents, order);
  const std::uint64_t length = header.size();
  if (length > max_safetensors_header) {
    fail(Code::resource_exhausted, "cannot write \"{}\": its header is past the limit of {} bytes",
         file.path().string(), max_safetensors_header);
  }
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
  for (const NamedTensor* named : order)
    bytes_of(named->first, named->second,
             [&](std::span<const std::byte> part) { file.write(part); });
}

std::string escape_tensor_name(std::string_view name) {
  if (name == safetensors_metadata_key) return "%5F" + std::string(name.substr(1));
  const bool is_utf8 = in_json_quotes(name).has_value();
  std::string escaped;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '%' || letter == '@' || (byte >= 0x80 && !is_utf8)) {
      escaped += fmt::format("%{:02X}", byte);
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

}  // namespace rondo
