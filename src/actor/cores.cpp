#include "actor/cores.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <string_view>
#include <vector>

namespace rondo {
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

bool lists_cpu(std::string_view controllers) {
  while (!controllers.empty()) {
    if (take(controllers, ",") == "cpu") return true;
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

std::size_t quota_of_folder(const std::string& folder) {
  std::string settings;
  for (const char* name : {"/cpu.max", "/cpu.cfs_quota_us", "/cpu.cfs_period_us"}) {
    for (const std::string& line : lines_of(folder + name)) settings += line + ' ';
  }
  std::string_view rest = settings;
  const std::size_t quota = number_in(take(rest, " "));
  const std::size_t period = number_in(take(rest, " "));
  return quota == 0 || period == 0 ? unlimited : (quota - 1) / period + 1;
}

struct Mount {
  bool is_version_2 = false;
  std::string top;  // The cgroup that the folder shows: a container sees only its own part.
  std::string folder;
};

// A line is `id parent device top folder ... - type source options`.
std::vector<Mount> cpu_mounts(const std::string& root) {
  std::vector<Mount> mounts;
  for (const std::string& line : lines_of(root + "/proc/self/mountinfo")) {
    std::string_view rest = line;
    std::string_view place = take(rest, " - ");
    const std::string_view type = take(rest, " ");
    take(rest, " ");
    if (type != "cgroup2" && !(type == "cgroup" && lists_cpu(rest))) continue;
    for (int field = 0; field < 3; ++field) take(place, " ");
    const std::string_view top = take(place, " ");
    mounts.push_back({.is_version_2 = type == "cgroup2",
                      .top = top == "/" ? "" : unescaped(top),
                      .folder = root + unescaped(take(place, " "))});
  }
  return mounts;
}

std::size_t quota_of_cgroup(const Mount& mount, std::string_view cgroup) {
  const std::string path = std::string(cgroup) + '/';
  if (!path.starts_with(mount.top + '/') || path.find("/../", mount.top.size()) != path.npos) {
    return unlimited;
  }
  std::size_t cores = unlimited;
  std::string folder = mount.folder;
  for (auto rest = std::string_view(path).substr(mount.top.size()); !rest.empty();) {
    folder.append("/").append(take(rest, "/"));
    cores = std::min(cores, quota_of_folder(folder));
  }
  return cores;
}

// That of the main thread, since a host may start a runtime from a thread that it has pinned.
std::size_t affinity_cores() {
  std::vector<cpu_set_t> mask(16);  // The kernel refuses a mask that is shorter than its own.
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(getpid(), bytes, mask.data()) != 0) return unlimited;
  return static_cast<std::size_t>(CPU_COUNT_S(bytes, mask.data()));
}

}  // namespace

std::optional<std::size_t> quota_cores(const std::string& root) {
  const std::vector<Mount> mounts = cpu_mounts(root);
  std::size_t cores = unlimited;
  // A line is `hierarchy:controllers:cgroup`, and version 2 is hierarchy 0.
  for (const std::string& line : lines_of(root + "/proc/self/cgroup")) {
    std::string_view rest = line;
    const bool is_version_2 = take(rest, ":") == "0";
    const bool has_cpu = lists_cpu(take(rest, ":"));
    for (const Mount& mount : mounts) {
      if (mount.is_version_2 ? is_version_2 : has_cpu) {
        cores = std::min(cores, quota_of_cgroup(mount, rest));
      }
    }
  }
  return cores == unlimited ? std::nullopt : std::optional(cores);
}

std::size_t usable_cores(const std::string& root) {
  return std::min(affinity_cores(), quota_cores(root).value_or(unlimited));
}

}  // namespace rondo
