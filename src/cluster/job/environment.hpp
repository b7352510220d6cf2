// What the environment says of a launcher that has started this process among others.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>

namespace rondo {

struct LaunchedJob {
  /// The variable that says so, as `NAME=value`.
  std::string sign;
  /// MPI may find that there are more.
  std::size_t processes = 1;
  /// Whether it is left to MPI to join the processes. If so, the rest is unset.
  bool is_for_mpi = false;

  /// This process's number, if the launcher gives it.
  std::optional<std::size_t> process{};
  /// The name tells the job from others on this host, and from its own earlier starts.
  std::string job{};
  /// The job's own folder in `RONDO_STORE`, if that is set.
  std::filesystem::path folder{};
  bool is_on_one_host = false;

  [[nodiscard]] bool meets_in_store() const noexcept {
    return process && (is_on_one_host || !folder.empty());
  }
};

/// Nothing for a process that is alone. Throws `invalid_argument` for a number that is none.
std::optional<LaunchedJob> find_launch();

bool environment_has(const char* name);

/// The store of the job that `RONDO_STORE` and `RONDO_JOB` name, or else an empty path.
std::filesystem::path folder_in_environment();

/// `RONDO_SECRET`, or else an empty text.
std::string secret_in_environment();

}  // namespace rondo
