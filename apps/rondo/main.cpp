// The `rondo` command: which verb does what, and how the process ends.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "launcher.hpp"
#include "machine.hpp"
#include "onnx_model.hpp"
#include "option_values.hpp"
#include "output.hpp"
#include "reference/reference.hpp"
#include "rondo/checkpoint.hpp"
#include "rondo/plugin.hpp"
#include "run.hpp"

namespace rondo::command {
namespace {

using Action = Arguments::Action;

OpRegistry registry_for(const Arguments& arguments) {
  OpRegistry registry = OpRegistry::builtin();
  for (const std::string& plugin : arguments.plugins) load_plugin(registry, plugin);
  return registry;
}

// The functions of plug-ins' ops are used beside the built-in ones, so must not repeat those.
std::string header_for(const Arguments& arguments) {
  const OpRegistry builtin = OpRegistry::builtin();
  if (arguments.plugins.empty()) return eager_header(builtin.ops());
  const OpRegistry all = registry_for(arguments);
  std::vector<std::shared_ptr<const OpDefinition>> added;
  for (const auto& op : all.ops()) {
    if (std::ranges::count(builtin.ops(), op->name, &OpDefinition::name) == 0) added.push_back(op);
  }
  return eager_header(added);
}

std::string reference_for(const Arguments& arguments) {
  if (arguments.as_header) {
    const std::string header = header_for(arguments);
    return arguments.json ? "{\"header\": " + json_string(header) + "}\n" : header;
  }
  const OpRegistry registry = detail::with_program_ops(registry_for(arguments));
  if (arguments.action == Action::show_schema) return program_schema(registry);
  const Layout for_people = arguments.as_markdown ? Layout::markdown : Layout::text;
  return describe_ops(registry, arguments.op, arguments.json ? Layout::json : for_people);
}

LoadedProgram load_program(const Arguments& arguments, const std::stop_token& stop) {
  if (is_onnx_file(arguments.file)) {
    NamedTensors inputs = load_inputs(arguments.inputs);
    Program program = load_onnx_program(arguments, inputs, stop);
    return {std::move(program), std::move(inputs)};
  }
  if (arguments.action != Action::run && !arguments.inputs.empty())
    refuse_usage("only run takes --input for a program; check and graph take it for a model");
  return {Program::load(arguments.file, {arguments.params, registry_for(arguments), stop}), {}};
}

// `parsed` is how the command line was taken, which the other processes must hear.
void use_program(const Arguments& arguments, const Status& parsed, Standing& standing) {
  Signals signals;
  report_truncated_files();
  const auto load = [&] {
    if (!parsed.ok()) throw Error(parsed);
    return load_program(arguments, signals.token());
  };
  if (arguments.action == Action::run) return run_program(load, arguments, signals, standing);
  std::optional<Program> program;
  meet_other_processes(status_of([&] { program = load().program; }), arguments, standing,
                       signals.token());
  standing.on_error = Exit::failed;
  if (!standing.speaks) return;
  if (arguments.action == Action::check)
    return print_text(arguments.json ? "{\"ok\": true}\n" : arguments.file + ": ok\n");
  const std::string picture =
      to_dot(*program, arguments.draws_optimized ? GraphForm::optimized : GraphForm::written);
  print_text(arguments.json ? "{\"dot\": " + json_string(picture) + "}\n" : picture);
}

void do_action(const Arguments& arguments, const Status& parsed, Standing& standing) {
  switch (arguments.action) {
    case Action::show_text:
      return print_text(arguments.text);
    case Action::list_devices:
      return print_machine(arguments.json);
    case Action::list_ops:
    case Action::show_schema:
      return print_text(reference_for(arguments));
    case Action::export_checkpoint:
      export_checkpoint(arguments.file, arguments.destination);
      return print_text(arguments.json ? "{\"ok\": true}\n" : "");
    case Action::bench:
      meet_other_processes(parsed, arguments, standing);
      return run_bench(arguments, standing);
    case Action::generate:
#ifdef RONDO_HAS_GENERATE
      return run_generate(arguments, standing);
#else
      throw Error(Code::unavailable, "this build lacks the module for language models");
#endif
    case Action::run:
    case Action::check:
    case Action::draw:
      return use_program(arguments, parsed, standing);
  }
}

int carry_out(std::span<const char* const> words, Standing& standing) {
  Arguments arguments;
  const Status parsed = status_of([&] { arguments = parse_arguments(words); });
  if (arguments.processes && !is_launched_child()) return launch(words, arguments, standing);
  // A job that heals shares the host out afresh after each loss.
  if (arguments.processes && arguments.action != Action::run)
    take_share_of_host(id_of_child(), *arguments.processes, arguments.runtime);
  do_action(arguments, parsed, standing);
  return static_cast<int>(Exit::done);
}

int main(std::span<const char* const> words) {
  // A reader that has gone away, or a limit on the size of files, then shows as a failed write.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  Standing standing;
  int exit_status = 0;
  const Status status = status_of([&] { exit_status = carry_out(words, standing); });
  if (status.ok()) return exit_status;
  // The process that is lost may be the one that speaks.
  const bool is_first_lost = status.code() == Code::unavailable &&
                             status.message().find("process 0 ") != std::string::npos;
  if (standing.speaks || (is_first_lost && !standing.has_launcher))
    print_failure(status, standing.speaks && !standing.has_printed && asks_for_json(words));
  return exit_status_for(status, standing.on_error);
}

}  // namespace
}  // namespace rondo::command

int main(int count, char** words) {
  return rondo::command::main({words, static_cast<std::size_t>(count)});
}
