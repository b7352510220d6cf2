// Where a path leads.
#pragma once

#include <filesystem>
#include <system_error>

namespace rondo {

/// Unlike `canonical`, it also follows a link to a file that is yet to be made.
inline std::filesystem::path link_target(std::filesystem::path path) {
  constexpr int most_links = 40;
  for (int count = 0; count < most_links; ++count) {
    std::error_code is_no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

}  // namespace rondo
