// The command line of `rondo`.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bench/bench.hpp"
#include "generation/options.hpp"
#include "rondo/program.hpp"
#include "rondo/runtime.hpp"

namespace rondo::command {

struct Arguments {
  enum class Action {
    run,
    check,
    draw,
    bench,
    generate,
    list_devices,
    list_ops,
    show_schema,
    export_checkpoint,
    show_text
  };

  Action action = Action::run;
  /// The help or the version, for `show_text`.
  std::string text;
  std::string file;
  /// For `export_checkpoint`.
  std::string destination;
  std::vector<std::pair<std::string, std::string>> params;
  std::vector<std::string> plugins;
  /// Without the devices and the log's sink.
  RuntimeOptions runtime;
  /// How many to start.
  std::optional<std::size_t> processes;
  std::size_t min_processes = 1;
  /// How many more to start in all, each in place of one that is lost.
  std::size_t replacements = 0;
  bool joins = false;
  std::optional<std::chrono::duration<double>> timeout;
  std::optional<CheckpointOptions> checkpoint;
  /// As they were written.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<std::filesystem::path> trace_file;
  std::optional<std::filesystem::path> metrics_file;
  std::optional<std::filesystem::path> weights_file;
  bool profiles = false;
  BenchOptions bench;
  GenerateArguments generate;
  /// For `list_ops`.
  std::string op;
  bool as_markdown = false;
  bool draws_optimized = false;
  bool as_header = false;
  /// Whether every device of the program is to run on a logical GPU.
  bool places_on_gpu = false;
  bool json = false;
};

/// Throws `invalid_argument` for a mistake. `words` start with the command's own name.
Arguments parse_arguments(std::span<const char* const> words);

/// Whether `--json` is there, even among words that cannot be parsed.
bool asks_for_json(std::span<const char* const> words);

std::string_view name_of(LogLevel level) noexcept;

}  // namespace rondo::command
