// Keeping what a job writes off what it reads, and off what else it writes.
#include <sys/stat.h>

#include <map>
#include <optional>
#include <variant>

#include "core/fail.hpp"
#include "files/links.hpp"
#include "program/checkpoint/lock.hpp"
#include "program/definition.hpp"

namespace rondo {
namespace {

/// A file's device and inode, which its hard links share, or the place of one that is yet to be
/// made.
using FileIdentity = std::variant<std::pair<dev_t, ino_t>, std::filesystem::path>;

// None for a pipe or a terminal, where a write replaces nothing.
std::optional<FileIdentity> identity_of(const std::filesystem::path& path) {
  struct stat found = {};
  if (stat(path.c_str(), &found) == 0) {
    if (!S_ISREG(found.st_mode)) return std::nullopt;
    return std::pair(found.st_dev, found.st_ino);
  }
  std::error_code left_to_the_write;
  std::filesystem::path place =
      weakly_canonical(absolute(link_target(path), left_to_the_write), left_to_the_write);
  if (place.empty()) return std::nullopt;
  return place;
}

class FileUses {
 public:
  void read(const std::filesystem::path& path) {
    if (const auto identity = identity_of(path))
      uses_.try_emplace(*identity, fmt::format("the job reads it as \"{}\"", path.string()));
  }

  void write(const std::filesystem::path& path) {
    const auto identity = identity_of(path);
    if (!identity) return;
    const auto [use, is_new] = uses_.try_emplace(
        *identity, fmt::format("the job also writes it as \"{}\"", path.string()));
    if (is_new) return;
    refuse("\"{}\" is named for two things, and would be written over: {}; name another file",
           path.string(), use->second);
  }

  /// As an AtomicFile does.
  void replace(const std::filesystem::path& path) {
    write(path);
    if (identity_of(path)) write(link_target(path) += ".partial");
  }

 private:
  std::map<FileIdentity, std::string> uses_;
};

}  // namespace

void Program::check_destinations(const ProgramRunOptions& options,
                                 std::span<const std::filesystem::path> also_written,
                                 std::span<const std::filesystem::path> also_read) const {
  std::vector<std::filesystem::path> replaced(also_written.begin(), also_written.end());
  if (options.weights_file) replaced.push_back(*options.weights_file);
  if (!options.checkpoint && !options.metrics_file && replaced.empty()) return;
  FileUses uses;
  for (const std::filesystem::path& file : definition_->files) uses.read(file);
  for (const std::filesystem::path& file : also_read) uses.read(file);
  if (options.checkpoint) {
    uses.replace(options.checkpoint->path);
    uses.write(CheckpointLock::file_for(options.checkpoint->path));
  }
  if (options.metrics_file) uses.write(*options.metrics_file);
  for (const std::filesystem::path& file : replaced) uses.replace(file);
  if (options.metrics_file) CheckpointLock::check_free(*options.metrics_file);
  for (const std::filesystem::path& file : replaced) CheckpointLock::check_free(file);
}

}  // namespace rondo
