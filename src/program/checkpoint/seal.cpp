#include "program/checkpoint/seal.hpp"

#include <zlib.h>

#include <charconv>

#include "core/fail.hpp"
#include "core/stand_in.hpp"

namespace rondo {
namespace {

constexpr const char* version_key = "rondo.version";
constexpr const char* checksum_key = "rondo.crc32";

// The checksum covers what the header says and not how, so it survives a tool that lays the file
// out anew.
std::string checksum_of(const TensorFile& file, TensorBytes bytes_of) {
  uLong sum = 0;
  const auto add = [&](std::span<const std::byte> bytes) {
    if (!bytes.empty())
      sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  const auto add_length = [&](std::uint64_t length) { add(std::as_bytes(std::span(&length, 1))); };
  const auto add_piece = [&](std::span<const std::byte> bytes) {
    add_length(bytes.size());
    add(bytes);
  };
  const auto add_text = [&](std::string_view text) { add_piece(std::as_bytes(std::span(text))); };
  for (const auto& [key, value] : file.metadata) {
    if (key == checksum_key) continue;
    add_text(key);
    add_text(value);
  }
  for (const auto& [name, tensor] : file.tensors) {
    add_text(name);
    add_text(safetensors_dtypes[static_cast<std::size_t>(tensor.dtype())]);
    add_piece(std::as_bytes(std::span(tensor.shape().begin(), tensor.shape().end())));
    add_length(tensor.bytes());
    bytes_of(name, tensor, add);
  }
  return fmt::format("{:08x}", sum);
}

void check_version(const std::map<std::string, std::string>& metadata) {
  if (!metadata.contains(version_key)) refuse("it is not a checkpoint of Rondo's");
  const std::string& text = metadata.at(version_key);
  std::uint64_t version = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, version).ptr != end || version == 0)
    refuse("it is damaged: its version is not a number from 1 up");
  constexpr auto latest = static_cast<std::uint64_t>(CheckpointVersion::with_shards);
  if (version <= latest) return;
  fail(Code::unimplemented,
       "it is a checkpoint of version {}, and this Rondo reads up to version {}", version, latest);
}

}  // namespace

std::string seal(TensorFile& file, CheckpointVersion version, TensorBytes bytes_of) {
  file.metadata[version_key] = std::to_string(static_cast<int>(version));
  const std::string checksum = checksum_of(file, bytes_of);
  return file.metadata[checksum_key] = checksum;
}

std::string check_seal(const SafetensorsReader& reader) {
  TensorFile file{.metadata = reader.metadata()};
  reader.naming_file([&] { check_version(file.metadata); });
  for (const std::string& name : reader.names()) file.tensors[name] = stand_in(reader.type(name));
  std::string checksum = checksum_of(file, [&](const std::string& name, const Tensor&,
                                               TakeBytes take) { reader.read_bytes(name, take); });
  reader.naming_file([&] {
    if (file.metadata[checksum_key] != checksum)
      refuse("it is damaged: its checksum does not match its contents");
  });
  return checksum;
}

}  // namespace rondo
