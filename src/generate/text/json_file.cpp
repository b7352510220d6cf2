#include "generate/text/json_file.hpp"

#include <cerrno>
#include <fstream>
#include <system_error>

#include "files/file_kind.hpp"
#include "generate/errors.hpp"

namespace rondo::generation {
namespace {

constexpr int most_json_depth = 64;

// The parser's own callback for this takes quadratic time over a long list of objects.
bool is_nested_within(const Json& value, int depth) {
  if (!value.is_structured()) return true;
  if (depth == 0) return false;
  for (const Json& inner : value)
    if (!is_nested_within(inner, depth - 1)) return false;
  return true;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& file) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(file, error);
  if (error == std::errc::no_such_file_or_directory)
    fail(Code::not_found, "{}: there is no such file", file.string());
  const bool is_template = file.extension() == ".jinja";
  refuse_wrong_kind(file, is_template ? FileRole::any_contents : FileRole::json, file.string());
  if (error) refuse("{}: cannot be read as a file: {}", file.string(), error.message());

  std::string text(size, '\0');
  if (!std::ifstream(file, std::ios::binary).read(text.data(), std::ssize(text)))
    refuse("{}: cannot be read: {}", file.string(), std::generic_category().message(errno));
  return text;
}

Json parse_json_object(std::string_view text, const std::filesystem::path& file) {
  Json value;
  try {
    value = Json::parse(text);
  } catch (const Json::exception& error) {
    // The library's message starts with a number of its own in brackets.
    const std::string_view message = error.what();
    refuse("{}: not JSON in UTF-8: {:.200}", file.string(), message.substr(message.find(' ') + 1));
  }
  if (!value.is_object())
    refuse("{}: expected a JSON object, but found {}", file.string(), value.type_name());
  if (!is_nested_within(value, most_json_depth))
    refuse("{}: nested more than {} deep", file.string(), most_json_depth);
  return value;
}

}  // namespace rondo::generation
