#include "arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>
#include <charconv>

#include "rondo/version.hpp"

namespace rondo::command {
namespace {

constexpr std::array level_names{"trace", "debug", "info", "warning", "error", "off"};
constexpr std::size_t max_threads = 4096;

[[noreturn]] void refuse_usage(const std::string& problem) {
  throw Error(Code::invalid_argument, problem + "; see rondo --help");
}

// CLI11 would read 010 as eight.
std::size_t parse_threads(const std::string& text) {
  std::size_t threads = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, threads).ptr != end || threads == 0 ||
      threads > max_threads) {
    refuse_usage("--threads takes a number from 1 to " + std::to_string(max_threads) + ", not \"" +
                 text + '"');
  }
  return threads;
}

std::pair<std::string, std::string> parse_setting(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos) refuse_usage("--set takes NAME=VALUE, not \"" + text + '"');
  return {text.substr(0, equals), text.substr(equals + 1)};
}

}  // namespace

Arguments parse_arguments(std::span<const char* const> words) {
  Arguments arguments;
  std::vector<std::string> settings;
  std::string threads;
  std::string level(name_of(arguments.log_level));

  CLI::App app("Runs tensor programs across devices.", "rondo");
  app.set_version_flag("--version", "rondo " + std::string(version()));
  app.footer("Exit status: 0 done, 1 failed while running, 2 refused before running.");
  app.require_subcommand(0, 1);
  CLI::App* run = app.add_subcommand("run", "Check a program, run it and print its outputs");
  CLI::App* check = app.add_subcommand("check", "Make every check that needs no data");
  for (CLI::App* verb : {run, check}) {
    verb->add_option("file", arguments.file, "The program, in YAML or JSON")->required();
    verb->add_option("--set", settings, "Give a param another value, written as YAML")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
  }
  const CLI::Option* threads_option =
      run->add_option("--threads", threads, "The most threads that run kernels (one a core)")
          ->type_name("N")
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  for (CLI::App* place : {&app, run, check}) {
    place->add_flag_callback(
        "--json", [&] { arguments.json = true; }, "Print one JSON document, for errors too");
    place->add_option("--log-level", level, "What to log; error and off hide progress too")
        ->transform(CLI::IsMember(std::vector<std::string>(level_names.begin(), level_names.end()),
                                  CLI::ignore_case))
        ->capture_default_str()
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }

  try {
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::CallForHelp&) {
    return {.action = Arguments::Action::show_text, .text = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return {.action = Arguments::Action::show_text, .text = version.what() + std::string("\n")};
  } catch (const CLI::ParseError& error) {
    refuse_usage(error.what());
  }
  if (!run->parsed() && !check->parsed()) refuse_usage("expected run FILE or check FILE");

  if (check->parsed()) arguments.action = Arguments::Action::check;
  for (const std::string& setting : settings) arguments.params.push_back(parse_setting(setting));
  if (threads_option->count() > 0) arguments.threads = parse_threads(threads);
  arguments.log_level =
      static_cast<LogLevel>(std::ranges::find(level_names, level) - level_names.begin());
  return arguments;
}

bool asks_for_json(std::span<const char* const> words) {
  return std::ranges::find(words, std::string_view("--json")) != words.end();
}

std::string_view name_of(LogLevel level) noexcept {
  return level_names[static_cast<std::size_t>(level)];
}

}  // namespace rondo::command
