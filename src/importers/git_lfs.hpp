// Git LFS leaves a short text, a pointer, in the place of each file that has not been fetched.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "importers/errors.hpp"

namespace rondo::importers {

/// The message calls the file `name`. A file that cannot be read is left to its reader, and so is
/// a pipe, whose start would be lost.
inline void refuse_lfs_pointer(const std::filesystem::path& file, std::string_view name) {
  constexpr std::string_view opening = "version https://git-lfs.";
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::error_code left_to_the_reader;
  if (!is_regular_file(file, left_to_the_reader)) return;
  std::string start(byte_order_mark.size() + opening.size(), '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  if (start.starts_with(byte_order_mark)) start.erase(0, byte_order_mark.size());
  if (start.starts_with(opening))
    refuse("{} is a Git LFS pointer; fetch the file itself with \"git lfs pull\"", name);
}

}  // namespace rondo::importers
