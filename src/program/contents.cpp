#include "program/contents.hpp"

#include <fmt/core.h>

#include "files/safetensors.hpp"

namespace rondo {

std::string content_name(std::string_view kind, std::string_view name) {
  return fmt::format("{} \"{}\"", kind, escape_tensor_name(name));
}

std::string first_difference(const Contents& ours, const Contents& theirs) {
  for (const auto& [name, content] : ours) {
    const auto other = theirs.find(name);
    if (other == theirs.end() || other->second.digest == content.digest) continue;
    return content.file.empty() ? name : fmt::format("{} (in \"{}\")", name, content.file);
  }
  return {};
}

}  // namespace rondo
