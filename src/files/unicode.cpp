#include "files/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "core/text.hpp"

namespace rondo {
namespace {

bool is_all_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

std::string normalised_text(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  return length < 0 ? std::string(text) : std::string(result, result + length);
}

}  // namespace

std::string composed_text(std::string_view text) {
  return is_all_ascii(text) ? std::string(text) : normalised_text(text, 0);
}

std::string folded_text(std::string_view text) {
  return is_all_ascii(text)
             ? lower_case(text)
             : normalised_text(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
}

}  // namespace rondo
