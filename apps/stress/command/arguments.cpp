#include "command/arguments.hpp"

#include <CLI/CLI.hpp>

namespace rondo::stress {

std::string Arguments::replay_prefix() const {
  return command + (is_threaded ? " --mode threaded --threads " + std::to_string(threads) : "") +
         " --count 1 --seed ";
}

std::variant<Arguments, int> parse_arguments(int count, char** words) {
  constexpr std::uint64_t default_count = 10'000;
  Arguments arguments{.command = words[0]};
  std::string mode = "simulated";
  CLI::App app("Plays random programs with faults in them, and checks every outcome.",
               "rondo-stress");
  app.option_defaults()->always_capture_default();
  app.add_option("--mode", mode,
                 "One thread and a virtual clock, or the real pool with random delays")
      ->check(CLI::IsMember({"simulated", "threaded"}));
  app.add_option("--seed", arguments.seed, "The first scenario; the next has the next number")
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_option("--count", arguments.count,
                 "Stop after this many scenarios; 10000 if no time is given")
      ->check(CLI::PositiveNumber.description(""));
  app.add_option("--seconds", arguments.seconds, "Stop after this long")
      ->check(CLI::PositiveNumber.description(""));
  app.add_option("--threads", arguments.threads, "The most threads of a threaded scenario")
      ->check(CLI::Range(1, 256));
  app.add_option("--hang-seconds", arguments.hang_seconds,
                 "A scenario that takes this long has hung")
      ->check(CLI::PositiveNumber.description(""));
  app.add_option("--out", arguments.folder, "The folder for the program file of a failure")
      ->check(CLI::ExistingDirectory);
  app.add_flag("--print", arguments.prints_program,
               "Print the seed's scenario as a program file, and play nothing");
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  arguments.is_threaded = mode == "threaded";
  if (!arguments.count && !arguments.seconds) arguments.count = default_count;
  return arguments;
}

}  // namespace rondo::stress
