// The command line of rondo-stress.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>

namespace rondo::stress {

struct Arguments {
  /// The path by which the command was called.
  std::string command;
  bool is_threaded = false;
  /// "graphs", "passes", "replicas", "processes", "channels", "membership", "healing" or "all".
  std::string subject = "all";
  /// "none", "simulated" or "real".
  std::string cards = "none";
  std::uint64_t seed = 1;
  /// The harness stops at `count` or `seconds`, whichever comes first. At least one is given.
  std::optional<std::uint64_t> count;
  std::optional<double> seconds;
  std::size_t threads = 8;
  double hang_seconds = 60;
  std::filesystem::path folder = ".";
  bool prints_program = false;

  /// The command that plays one seed again, without the seed that ends it.
  [[nodiscard]] std::string replay_prefix() const;
};

/// Gives the exit status instead, if it has printed the help or what is wrong.
std::variant<Arguments, int> parse_arguments(int count, char** words);

}  // namespace rondo::stress
