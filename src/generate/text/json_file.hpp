// Reading the text files and the JSON files of a model's folder. Each error names the file.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace rondo::generation {

using Json = nlohmann::json;

/// Throws `not_found` if there is no such file, and refuses one of a known other kind.
std::string read_text_file(const std::filesystem::path& file);

/// Refuses anything but an object, and one that is nested so deeply that a walk could overflow the
/// stack.
Json parse_json_object(std::string_view text, const std::filesystem::path& file);

inline Json read_json_object(const std::filesystem::path& file) {
  return parse_json_object(read_text_file(file), file);
}

}  // namespace rondo::generation
