#include "run.hpp"

#include <fmt/core.h>

#include "files.hpp"
#include "output.hpp"

namespace rondo::command {
namespace {

std::string resume_notice(const std::filesystem::path& path) {
  std::error_code left_to_the_run;
  return std::filesystem::exists(path, left_to_the_run)
             ? fmt::format("rondo: resuming from \"{}\"", path.string())
             : fmt::format("rondo: there is no \"{}\" yet; starting afresh", path.string());
}

ProgramRunOptions options_for(const Arguments& arguments, NamedTensors inputs, Signals& signals,
                              Console& console, bool speaks) {
  ProgramRunOptions options{.stop = signals.token(),
                            .checkpoint = arguments.checkpoint,
                            .inputs = std::move(inputs),
                            .metrics_file = arguments.metrics_file};
  if (arguments.timeout) {
    options.deadline = std::chrono::steady_clock::now() +
                       std::chrono::ceil<std::chrono::nanoseconds>(*arguments.timeout);
  }
  if (speaks && arguments.runtime.log_level <= LogLevel::warning) {
    options.progress = [&console](const Progress& progress) { console.show(progress); };
    if (options.checkpoint && options.checkpoint->resumes)
      console.print_line(resume_notice(options.checkpoint->path));
  }
  return options;
}

void report_trace(const Runtime& runtime, const Arguments& arguments, Console& console) {
  if (arguments.runtime.profiling == Profiling::off) return;
  const Profile profile = runtime.profile();
  if (runtime.process() != 0) return;
  if (arguments.profiles) {
    std::string tables = to_string(profile);
    tables.pop_back();
    console.print_line(tables);
  }
  if (profile.dropped_events > 0) {
    console.print_line(fmt::format(
        "rondo: warning: the last {} events were past the limit, and count only toward the totals",
        profile.dropped_events));
  }
  if (arguments.trace_file) write_text(*arguments.trace_file, profile.timeline);
}

}  // namespace

void run_program(const Program& program, const Arguments& arguments,
                 std::optional<NamedTensors> inputs, Signals& signals, Standing& standing) {
  Console console;
  Runtime runtime(setting_for(program.devices(), arguments, console));
  const auto answering =
      signals.on_quit([&](bool) { console.print_line("rondo: " + runtime.describe()); });

  ProgramRunOptions options;
  std::vector<OutputFile> files;
  const auto get_ready = [&] {
    files = name_output_files(program, arguments.outputs);
    if (standing.speaks) check_destinations(program, arguments, files);
    if (!inputs) inputs = load_inputs(arguments.inputs);
    options = options_for(arguments, std::move(*inputs), signals, console, standing.speaks);
  };
  runtime.agree(status_of(get_ready)).get();
  const Future<ProgramResult> result = program.run(runtime, std::move(options));
  standing.on_error = Exit::failed;
  std::ignore = result.wait();

  // A run that has failed is often the one to look inside.
  const Status traced = status_of([&] { report_trace(runtime, arguments, console); });
  if (!traced.ok() && !result.wait().ok()) console.print_line("rondo: " + traced.message());
  // The first process to exit with a failure ends the job, and process 0 may still be writing.
  if (!result.wait().ok()) std::ignore = runtime.agree({}).wait();
  const ProgramResult& whole = result.get();
  const auto report = [&] {
    if (!standing.speaks) return;
    // If a file cannot be written, the results are still to be had here.
    const Status saved = status_of([&] { save_outputs(whole, files); });
    arguments.json ? print_json(whole) : print_summary(whole);
    standing.has_printed = true;
    if (!saved.ok() || !traced.ok()) throw Error(saved.ok() ? traced : saved);
  };
  runtime.agree(status_of(report)).get();
}

}  // namespace rondo::command
