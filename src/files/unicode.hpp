// Telling when two spellings in UTF-8 are one text. Bytes that are not UTF-8 stay as they are.
#pragma once

#include <string>
#include <string_view>

namespace rondo {

/// Unicode's normal form C, in which an accent is one character with its letter.
std::string composed_text(std::string_view text);

/// Without the differences of letter case, of width and of normal form.
std::string folded_text(std::string_view text);

}  // namespace rondo
