#include "core/cgroup.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <string_view>
#include <vector>

namespace rondo {
namespace cgroup {
namespace {

constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

std::vector<std::string> lines_of(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

// Removes the text up to the first `separator`, or all of it, and gives that.
std::string_view take(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

// Gives 0 for what is not a number, as are `max` and `-1`, the two ways to say "no quota".
std::size_t number_in(std::string_view text, int base = 10) {
  std::size_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

bool lists(std::string_view controllers, std::string_view wanted) {
  while (!controllers.empty()) {
    if (take(controllers, ",") == wanted) return true;
  }
  return false;
}

// The table of mounts writes a space in a path as \040.
std::string unescaped(std::string_view text) {
  std::string path(take(text, "\\"));
  while (text.size() >= 3) {
    path += static_cast<char>(number_in(text.substr(0, 3), 8));
    text.remove_prefix(3);
    path += take(text, "\\");
  }
  return path;
}

std::size_t cores_of_folder(const std::string& folder) {
  std::string settings;
  for (const char* name : {"/cpu.max", "/cpu.cfs_quota_us", "/cpu.cfs_period_us"}) {
    for (const std::string& line : lines_of(folder + name)) settings += line + ' ';
  }
  std::string_view rest = settings;
  const std::size_t quota = number_in(take(rest, " "));
  const std::size_t period = number_in(take(rest, " "));
  return quota == 0 || period == 0 ? unlimited : (quota - 1) / period + 1;
}

std::size_t bytes_of_folder(const std::string& folder) {
  std::size_t least = unlimited;
  const auto heed = [&](std::string_view text) {
    if (const std::size_t bytes = number_in(text); bytes != 0) least = std::min(least, bytes);
  };
  for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
    for (const std::string& line : lines_of(folder + name)) heed(line);
  }
  // Version 1 also tells of the ancestors that a container's mount does not show.
  for (const std::string& line : lines_of(folder + "/memory.stat")) {
    std::string_view rest = line;
    if (take(rest, " ") == "hierarchical_memory_limit") heed(rest);
  }
  return least;
}

using FolderQuota = std::size_t (*)(const std::string& folder);

struct Mount {
  bool is_version_2 = false;
  std::string top;  // The cgroup that the folder shows: a container sees only its own part.
  std::string folder;
};

// A line is `id parent device top folder ... - type source options`.
std::vector<Mount> mounts_of(std::string_view controller, const std::string& root) {
  std::vector<Mount> mounts;
  for (const std::string& line : lines_of(root + "/proc/self/mountinfo")) {
    std::string_view rest = line;
    std::string_view place = take(rest, " - ");
    const std::string_view type = take(rest, " ");
    take(rest, " ");
    if (type != "cgroup2" && !(type == "cgroup" && lists(rest, controller))) continue;
    for (int field = 0; field < 3; ++field) take(place, " ");
    const std::string_view top = take(place, " ");
    mounts.push_back({.is_version_2 = type == "cgroup2",
                      .top = top == "/" ? "" : unescaped(top),
                      .folder = root + unescaped(take(place, " "))});
  }
  return mounts;
}

std::size_t quota_of_cgroup(const Mount& mount, std::string_view cgroup, FolderQuota quota_of) {
  const std::string path = std::string(cgroup) + '/';
  if (!path.starts_with(mount.top + '/') || path.find("/../", mount.top.size()) != path.npos) {
    return unlimited;
  }
  std::size_t least = unlimited;
  std::string folder = mount.folder;
  for (auto rest = std::string_view(path).substr(mount.top.size()); !rest.empty();) {
    folder.append("/").append(take(rest, "/"));
    least = std::min(least, quota_of(folder));
  }
  return least;
}

std::optional<std::size_t> tightest(std::string_view controller, FolderQuota quota_of,
                                    const std::string& root) {
  const std::vector<Mount> mounts = mounts_of(controller, root);
  std::size_t least = unlimited;
  // A line is `hierarchy:controllers:cgroup`, and version 2 is hierarchy 0.
  for (const std::string& line : lines_of(root + "/proc/self/cgroup")) {
    std::string_view rest = line;
    const bool is_version_2 = take(rest, ":") == "0";
    const bool is_listed = lists(take(rest, ":"), controller);
    for (const Mount& mount : mounts) {
      if (mount.is_version_2 ? is_version_2 : is_listed)
        least = std::min(least, quota_of_cgroup(mount, rest, quota_of));
    }
  }
  return least == unlimited ? std::nullopt : std::optional(least);
}

}  // namespace
}  // namespace cgroup

std::optional<std::size_t> quota_cores(const std::string& root) {
  return cgroup::tightest("cpu", cgroup::cores_of_folder, root);
}

std::optional<std::size_t> quota_bytes(const std::string& root) {
  return cgroup::tightest("memory", cgroup::bytes_of_folder, root);
}

}  // namespace rondo
