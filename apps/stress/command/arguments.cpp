#include "command/arguments.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>

namespace rondo::stress {

namespace {

// CLI11's own checks let NaN through, and print their bounds with 300 digits.
CLI::Validator number_from(double least) {
  return {
      [least](const std::string& text) {
        double number = 0;
        const char* const end = text.data() + text.size();
        const bool fits = !text.empty() && std::from_chars(text.data(), end, number).ptr == end &&
                          number >= least && number <= 1e19;
        return fits ? "" : fmt::format("it takes a number, {} or more, not \"{}\"", least, text);
      },
      ""};
}

}  // namespace

std::string Arguments::replay_prefix() const {
  return command + (is_threaded ? " --mode threaded --threads " + std::to_string(threads) : "") +
         (subject != "all" ? " --subject " + subject : "") +
         (cards != "none" ? " --cards " + cards : "") + " --count 1 --seed ";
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
  app.add_option("--subject", arguments.subject, "What each seed plays a scenario of")
      ->check(CLI::IsMember({"graphs", "passes", "replicas", "processes", "channels", "membership",
                             "healing", "all"}));
  app.add_option("--cards", arguments.cards, "Make some or all of each scenario's devices GPUs")
      ->check(CLI::IsMember({"none", "simulated", "real"}));
  app.add_option("--seed", arguments.seed, "The first scenario; the next has the next number")
      ->check(number_from(0));
  app.add_option("--count", arguments.count,
                 "Stop after this many scenarios; 10000 if no time is given")
      ->check(number_from(1));
  app.add_option("--seconds", arguments.seconds, "Stop after this long")->check(number_from(0.001));
  app.add_option("--threads", arguments.threads, "The most threads of a threaded scenario")
      ->check(CLI::Range(1, 256));
  app.add_option("--hang-seconds", arguments.hang_seconds,
                 "A scenario that takes this long has hung")
      ->check(number_from(0.001));
  app.add_option("--out", arguments.folder, "The folder for the scenario of a failure")
      ->check(CLI::ExistingDirectory);
  app.add_flag("--print", arguments.prints_program,
               "Print the seed's scenarios, that of graphs as a program file, and play nothing");
  try {
    app.parse(count, words);
    if (arguments.cards == "real" && mode != "threaded")
      throw CLI::ValidationError("--cards", "real cards keep real time; add --mode threaded");
    if (arguments.subject == "channels" && mode != "threaded")
      throw CLI::ValidationError("--subject", "channels need real threads; add --mode threaded");
    if ((arguments.subject == "membership" || arguments.subject == "healing") &&
        (mode != "simulated" || arguments.cards != "none" || arguments.prints_program)) {
      throw CLI::ValidationError(
          "--subject",
          arguments.subject + " is only simulated, and takes neither --cards nor --print");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  arguments.is_threaded = mode == "threaded";
  if (!arguments.count && !arguments.seconds) arguments.count = default_count;
  return arguments;
}

}  // namespace rondo::stress
