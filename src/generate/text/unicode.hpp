// Characters in UTF-8. Unless a comment says otherwise, the text must be valid.
#pragma once

#include <string>
#include <string_view>

namespace rondo::generation {

inline constexpr std::string_view replacement_character = "\uFFFD";

/// What any bytes, at least one, start with.
struct Utf8Start {
  enum class Kind { character, cut_short, invalid };

  Kind kind;
  /// Of the character, or of the longest part of one.
  std::size_t size;
};
Utf8Start scan_utf8(std::string_view bytes) noexcept;

/// How many of any bytes are whole characters, from the start.
std::size_t valid_utf8_size(std::string_view bytes) noexcept;

/// Refuses any bytes that are not UTF-8. `what` starts the message.
void check_utf8(std::string_view bytes, std::string_view what);

/// The first and the last character are empty if the text is.
std::string_view first_character(std::string_view text) noexcept;
std::string_view last_character(std::string_view text) noexcept;

char32_t code_point(std::string_view character) noexcept;
void append_character(std::string& text, char32_t code);

/// Unicode's property White_Space.
bool is_white_space(char32_t code) noexcept;

/// NFD; with `compose`, NFC; and with `compatible`, NFKD or NFKC.
std::string normal_form(std::string_view text, bool compose, bool compatible);

}  // namespace rondo::generation
