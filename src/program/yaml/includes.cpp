#include "program/yaml/includes.hpp"

#include <algorithm>
#include <cstdio>
#include <memory>

#include "core/hash.hpp"
#include "files/file.hpp"
#include "files/file_kind.hpp"
#include "files/stop.hpp"

namespace rondo {

std::string read_program_text(const std::filesystem::path& path, const std::stop_token& stop) {
  refuse_wrong_kind(path, FileRole::program, '"' + path.string() + '"');
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  if (!file) fail_to_read(path, errno);
  std::string text;
  std::string block(std::size_t{1} << 16, '\0');
  while (text.size() <= max_program_bytes && std::feof(file.get()) == 0) {
    throw_if_stopped(stop);
    const std::size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) fail_to_read(path, errno);
    text.append(block, 0, count);
  }
  return text;
}

bool Includes::is_written_as(const YamlValue& item) {
  return item.is(YamlValue::Kind::mapping) && item.size == 1 && item.find("include") != nullptr;
}

void Includes::with_file(const YamlValue& path, FunctionRef<void(YamlValue&)> use) {
  constexpr std::size_t most_includes = 4096;
  const std::filesystem::path file = read_path(path, open_.front().parent_path());
  const auto is_same = [&](const std::filesystem::path& other) {
    std::error_code is_missing;
    return equivalent(file, other, is_missing);
  };
  if (std::ranges::any_of(open_, is_same)) path.refuse("{} includes itself", path.describe());
  const std::string text = path.here([&] { return read_program_text(file, stop_); });
  bytes_ += text.size();
  if (bytes_ > max_program_bytes || files_.size() == most_includes || open_.size() > max_nesting) {
    path.fail(Code::resource_exhausted,
              "the includes are past the limit of {} bytes, {} files or {} levels",
              max_program_bytes, most_includes, max_nesting);
  }
  files_.push_back(file);
  hashes_.push_back(hash_text(text));
  YamlValue contents =
      parse_yaml(document_, text, {.name = file.string(), .folder = file.parent_path()}, stop_);
  open_.push_back(file);
  use(contents);
  open_.pop_back();
}

std::uint64_t Includes::mixed_into(std::uint64_t hash) const noexcept {
  for (const std::uint64_t each : hashes_) hash = mix(hash, each);
  return hash;
}

}  // namespace rondo
