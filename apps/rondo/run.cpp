#include "run.hpp"

#include <fmt/core.h>

#include "files.hpp"
#include "launcher.hpp"
#include "option_values.hpp"
#include "output.hpp"
#include "report_file.hpp"
#include "rondo/launcher.hpp"

namespace rondo::command {
namespace {

std::string resume_notice(const std::filesystem::path& path) {
  std::error_code left_to_the_run;
  return std::filesystem::exists(path, left_to_the_run)
             ? fmt::format("rondo: resuming from \"{}\"", path.string())
             : fmt::format("rondo: there is no \"{}\" yet; starting afresh", path.string());
}

// Hosts may reach one file by different folders, so only its name counts.
std::string describe_shared_options(const Arguments& arguments) {
  std::string text = fmt::format("--min-processes {}", arguments.min_processes);
  const auto add = [&](std::string_view option, const std::optional<std::filesystem::path>& file) {
    if (file) text += fmt::format(" {} {}", option, file->filename().string());
  };
  if (arguments.checkpoint) add("--checkpoint", arguments.checkpoint->path);
  for (const std::string& output : arguments.outputs) add("--output", output);
  add("--metrics", arguments.metrics_file);
  add("--save-weights", arguments.weights_file);
  if (arguments.timeout) text += fmt::format(" --timeout {}", arguments.timeout->count());
  return text;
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

// One process's part in the job. Each loss of another process starts a further attempt.
class JobRun {
 public:
  JobRun(const Arguments& arguments, Signals& signals, Standing& standing)
      : arguments_(arguments),
        signals_(signals),
        standing_(standing),
        launcher_(arguments.processes ? std::optional(take_launcher_files()) : std::nullopt),
        job_(healing_options()) {}

  void run(const std::function<LoadedProgram()>& load) {
    const Status outcome = status_of([&] {
      const Status loaded = job_.get_ready([&] { return loaded_.emplace(load()).program; });
      job_.run([&] { attempt(loaded); });
    });
    standing_.speaks = job_.must_tell();
    if (launcher_) standing_.has_launcher = standing_.has_printed = true;
    if (job_.has_started()) standing_.on_error = Exit::failed;
    if (!outcome.ok()) throw Error(outcome);
  }

 private:
  detail::HealingOptions healing_options() {
    detail::HealingOptions options{.min_processes = arguments_.min_processes,
                                   .has_replacements = arguments_.replacements > 0,
                                   .shared_options = describe_shared_options(arguments_),
                                   .joins = arguments_.joins,
                                   .peer_timeout = arguments_.runtime.peer_timeout,
                                   .stop = signals_.token()};
    if (launcher_) options.child = {launcher_->store, id_of_child(), wake_launcher};
    if (arguments_.runtime.log_level <= LogLevel::error) {
      options.report = [this](const std::string& news) {
        console_.print_line("rondo: warning: " + news);
      };
    }
    return options;
  }

  void attempt(const Status& loaded) {
    meet(loaded);
    RuntimeOptions setting = setting_for(loaded_->program.devices(), arguments_, console_);
    if (launcher_) take_share_of_host(job_.process(), job_.processes(), setting);
    Runtime& runtime = job_.start(setting);
    const bool is_first = runtime.process() == 0;
    const auto answering =
        signals_.on_quit([&](bool) { console_.print_line("rondo: " + runtime.describe()); });
    runtime.agree(status_of([&] { check_files(is_first); })).get();
    const Future<ProgramResult> result = job_.run_program(loaded_->program, run_options(is_first));
    std::ignore = result.wait();

    // A run that has failed is often the one to look inside.
    const Status traced = status_of([&] { report_trace(runtime, arguments_, console_); });
    if (!traced.ok() && !result.wait().ok() && traced.lost_ranks().empty())
      console_.print_line("rondo: " + traced.message());
    // The first process to exit with a failure ends the job, and process 0 may still be writing.
    if (!result.wait().ok()) std::ignore = runtime.agree({}).wait();
    const ProgramResult& whole = result.get();
    runtime.agree(is_first ? status_of([&] { report(whole, traced); }) : Status()).get();
  }

  void meet(const Status& loaded) {
    // A job that has work to save goes on meeting.
    std::jthread watch;
    if (!job_.has_started() || !arguments_.checkpoint)
      watch = exit_if_stopped(arguments_, signals_.token(), !launcher_);
    Runtime& lobby = job_.start(lobby_setting(arguments_));
    watch = {};
    lobby.agree(loaded).get();
    if (lobby.processes() >= arguments_.min_processes) return;
    refuse_usage(fmt::format("--min-processes is {}, but the job has only {}",
                             arguments_.min_processes, lobby.processes()));
  }

  void check_files(bool is_first) {
    files_ = name_output_files(loaded_->program, arguments_.outputs);
    if (is_first && !job_.has_started()) check_destinations(loaded_->program, arguments_, files_);
    if (!loaded_->inputs) loaded_->inputs = load_inputs(arguments_.inputs);
  }

  ProgramRunOptions run_options(bool is_first) {
    if (arguments_.timeout && !deadline_) {
      deadline_ = std::chrono::steady_clock::now() +
                  std::chrono::ceil<std::chrono::nanoseconds>(*arguments_.timeout);
    }
    ProgramRunOptions options{.stop = signals_.token(),
                              .deadline = deadline_,
                              .checkpoint = arguments_.checkpoint,
                              .inputs = *loaded_->inputs,
                              .metrics_file = arguments_.metrics_file,
                              .weights_file = arguments_.weights_file};
    if (!is_first || arguments_.runtime.log_level > LogLevel::warning) return options;
    options.progress = [this](const Progress& progress) { console_.show(progress); };
    if (options.checkpoint && options.checkpoint->resumes && !job_.has_started())
      console_.print_line(resume_notice(options.checkpoint->path));
    return options;
  }

  void report(const ProgramResult& result, const Status& traced) {
    // If a file cannot be written, the results are still to be had here.
    const Status saved = status_of([&] { save_outputs(result, files_); });
    const auto print = [&] { arguments_.json ? print_json(result) : print_summary(result); };
    if (!standing_.has_printed) launcher_ ? ReportFile::fill(launcher_->report, print) : print();
    standing_.has_printed = true;
    if (!saved.ok() || !traced.ok()) throw Error(saved.ok() ? traced : saved);
  }

  const Arguments& arguments_;
  Signals& signals_;
  Standing& standing_;
  Console console_;
  std::optional<LauncherFiles> launcher_;
  std::optional<LoadedProgram> loaded_;
  std::vector<OutputFile> files_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  detail::HealingJob job_;
};

}  // namespace

void run_program(const std::function<LoadedProgram()>& load, const Arguments& arguments,
                 Signals& signals, Standing& standing) {
  JobRun(arguments, signals, standing).run(load);
}

}  // namespace rondo::command
