#include "arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>

#include "option_values.hpp"
#include "rondo/version.hpp"

namespace rondo::command {
namespace {

constexpr std::array level_names{"trace", "debug", "info", "warning", "error", "off"};
constexpr const char* expected_verb =
    "expected run FILE, check FILE, graph FILE, generate FOLDER, export CHECKPOINT FILE, ops, "
    "schema, bench WHAT or devices";
constexpr std::size_t max_threads = 4096;
constexpr std::size_t max_processes = 256;
constexpr std::size_t max_job_processes = 65'536;
constexpr std::size_t max_steps = 1'000'000'000'000;
constexpr std::size_t max_bench_nodes = 1'000'000;

using TakeText = std::function<void(const std::string&)>;

void add_value(CLI::App* verb, const char* name, const char* value, const char* help,
               const TakeText& take) {
  verb->add_option_function<std::string>(name, take, help)
      ->type_name(value)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

CLI::App* add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* bench = app.add_subcommand("bench", "Time a collective, or the scheduler");
  std::vector<std::string> subjects = collective_names();
  subjects.emplace_back("schedule");
  bench->add_option("what", options.subject, "What to time")
      ->required()
      ->transform(CLI::IsMember(subjects, CLI::ignore_case, CLI::ignore_underscore));
  add_value(bench, "--ranks", "N", "The members of the collective (2, or one a process)",
            [&](const auto& text) { options.ranks = parse_count("--ranks", text, max_devices); });
  add_value(bench, "--bytes", "SIZE,...", "The sizes to time (8,1K,64K,1M,16M)",
            [&](const auto& text) { options.bytes = parse_sizes("--bytes", text); });
  add_value(bench, "--dtype", "DTYPE", "The elements (f32)", [&](const auto& text) {
    const std::optional<DType> dtype = parse_dtype(text);
    if (!dtype || *dtype == DType::boolean)
      refuse_usage("--dtype takes a dtype of numbers, such as f32 or i64, not \"" + text + '"');
    options.dtype = *dtype;
  });
  add_value(bench, "--algorithm", "NAME", "For all_reduce: auto, ring or direct",
            [&](const auto& text) {
              constexpr std::array<std::string_view, 3> names{"auto", "ring", "direct"};
              const auto* const name = std::ranges::find(names, CLI::detail::to_lower(text));
              if (name == names.end())
                refuse_usage("--algorithm takes auto, ring or direct, not \"" + text + '"');
              options.algorithm = static_cast<AlgorithmChoice>(name - names.begin());
            });
  add_value(
      bench, "--nodes", "N", "For schedule: the nodes of each graph (10000)",
      [&](const auto& text) { options.nodes = parse_count("--nodes", text, max_bench_nodes); });
  bench->add_flag_callback(
      "--no-costs", [&] { options.states_costs = false; },
      "For schedule: do not tell the planner that the tasks are short");
  add_value(bench, "--time", "TIME", "About how long to measure each figure for (200ms)",
            [&](const auto& text) { options.time = parse_time("--time", text); });
  return bench;
}

// An option that did nothing would leave its user with the wrong idea of a figure.
void settle_bench(const CLI::App& bench, BenchOptions& options) {
  const std::string& what = options.subject;
  const std::string not_for_it = " is not for bench " + what;
  const auto allow_if = [&](bool applies, std::initializer_list<std::string> names) {
    for (const std::string& name : names) {
      if (!applies && bench.count(name) > 0) refuse_usage(name + not_for_it);
    }
  };
  allow_if(what == "schedule", {"--nodes", "--no-costs"});
  allow_if(what != "schedule", {"--ranks", "--place-on"});
  allow_if(what != "schedule" && what != "barrier", {"--bytes", "--dtype"});
  allow_if(what == "all_reduce", {"--algorithm"});
  if (what == "barrier") options.bytes = {0};
  for (const std::size_t bytes : options.bytes) {
    if (bytes % size_of(options.dtype) == 0 && std::cmp_less_equal(bytes, max_tensor_bytes))
      continue;
    refuse_usage("--bytes takes whole elements of " + std::string(name_of(options.dtype)) +
                 ", up to " + std::to_string(max_tensor_bytes >> 30) + " GiB, not " +
                 std::to_string(bytes));
  }
}

void add_list(CLI::App* verb, const char* name, const char* value, const char* help,
              std::vector<std::string>& list) {
  verb->add_option(name, list, help)->type_name(value)->allow_extra_args(false);
}

CLI::App* add_run(CLI::App& app, Arguments& arguments, CheckpointOptions& checkpoint) {
  CLI::App* run = app.add_subcommand("run", "Check a program, run it and print its outputs");
  add_list(run, "--input", "NAME=FILE", "Give an Input node a .npy, .npz or safetensors file",
           arguments.inputs);
  add_list(run, "--output", "[NAME=]FILE",
           "Save an output as .npy, all as .safetensors, or predictions as .csv",
           arguments.outputs);
  add_value(run, "--save-weights", "FILE", "Save the model's variables at the end, as .safetensors",
            [&](const auto& text) { arguments.weights_file = text; });
  add_value(run, "--metrics", "FILE", "Write each epoch's metrics as CSV",
            [&](const auto& text) { arguments.metrics_file = text; });
  add_value(run, "--trace", "FILE", "Write a timeline that Perfetto opens",
            [&](const auto& text) { arguments.trace_file = text; });
  run->add_flag("--profile", arguments.profiles, "Print where the time and the memory went");
  add_value(run, "--timeout", "TIME",
            "Fail if it has not ended in this time: seconds, or as 500ms, 10m",
            [&](const auto& text) { arguments.timeout = parse_time("--timeout", text); });
  add_value(
      run, "--stall-after", "TIME", "Report a wait for a collective that lasts this long (10 s)",
      [&](const auto& text) { arguments.runtime.stall_after = parse_time("--stall-after", text); });
  add_value(run, "--memory-limit", "SIZE",
            "The most host memory that the devices hold, as 512M or 4G", [&](const auto& text) {
              arguments.runtime.memory_limit = parse_size("--memory-limit", text);
            });
  add_value(run, "--gpu-memory-limit", "SIZE", "The most that each GPU holds",
            [&](const auto& text) {
              arguments.runtime.gpu_memory_limit = parse_size("--gpu-memory-limit", text);
            });
  add_value(run, "--devices-per-process", "N,N,...",
            "How many devices each process has (even shares)",
            [&](const auto& text) { arguments.runtime.devices_per_process = parse_shares(text); });
  add_value(run, "--min-processes", "N", "End the job if losses leave it fewer processes (1)",
            [&](const auto& text) {
              arguments.min_processes = parse_count("--min-processes", text, max_job_processes);
            });
  add_value(run, "--replacements", "N",
            "With --processes, replace up to this many that are lost (0)", [&](const auto& text) {
              arguments.replacements = parse_count("--replacements", text, max_job_processes, 0);
            });
  run->add_flag("--join", arguments.joins, "Join the running job in RONDO_STORE, as a replacement");
  add_value(run, "--peer-timeout", "TIME", "Count a process as lost after this silence (60 s)",
            [&](const auto& text) {
              arguments.runtime.peer_timeout = parse_time("--peer-timeout", text);
            });
  add_value(run, "--checkpoint", "PATH", "Save to this file at the end, and on a signal to stop",
            [&](const auto& text) { checkpoint.path = text; });
  add_value(run, "--checkpoint-every", "STEPS", "Also save each time after this many steps",
            [&](const auto& text) {
              checkpoint.every =
                  static_cast<std::int64_t>(parse_count("--checkpoint-every", text, max_steps));
            });
  run->add_flag("--resume", checkpoint.resumes,
                "Go on from the checkpoint, or start afresh if there is none yet");
  run->add_flag_callback(
      "--no-optimize", [&] { arguments.runtime.optimizes = false; },
      "Run the graphs as they are written, a node at a time");
  run->add_flag("--tf32", arguments.runtime.allows_tf32,
                "Let matrix products of f32 on a GPU round to TF32, for speed");
  run->add_flag("--relu-epilogue", arguments.runtime.allows_relu_epilogue,
                "Let a matrix product on a GPU take its Relu, which may then give 0 for NaN");
  run->footer("Ctrl-C stops it. Ctrl-\\ (SIGQUIT) shows what is pending, and lets it go on.");
  return run;
}

void settle_run(const CLI::App& run, const CheckpointOptions& checkpoint, Arguments& arguments) {
  for (const std::string option : {"--checkpoint", "--metrics", "--save-weights", "--trace"}) {
    if (run.count(option) > 0 && run.get_option(option)->results().back().empty())
      refuse_usage(option + " takes a path, and this one is empty");
    if (run.count(option) > 0 && run.get_option(option)->results().back().starts_with("--"))
      refuse_usage(option + " takes a path, and is followed by another option");
  }
  if (!checkpoint.path.empty()) {
    arguments.checkpoint = checkpoint;
  } else if (checkpoint.resumes || checkpoint.every > 0) {
    refuse_usage("--resume and --checkpoint-every need --checkpoint PATH");
  }
  if (arguments.replacements > 0 && !arguments.processes)
    refuse_usage(
        "--replacements needs --processes N; under another launcher, start one with --join");
  if (arguments.joins && (arguments.processes || arguments.runtime.is_alone))
    refuse_usage("--join adds this one process to a job, so it takes no --processes or --alone");
  if (arguments.profiles) arguments.runtime.profiling = Profiling::summary;
  if (arguments.trace_file) arguments.runtime.profiling = Profiling::timeline;
}

void add_sampling(CLI::App* verb, GenerateArguments& asked) {
  verb->add_flag("--greedy", asked.is_greedy, "Always take the likeliest token");
  add_value(
      verb, "--temperature", "T", "Draw tokens, with the logits divided by this",
      [&](const auto& text) { asked.temperature = parse_number("--temperature", text, 0, 1e6); });
  add_value(verb, "--top-k", "K", "Draw from the K likeliest tokens; 0 keeps all",
            [&](const auto& text) {
              asked.top_k = static_cast<std::int64_t>(parse_count("--top-k", text, INT32_MAX, 0));
            });
  add_value(verb, "--top-p", "P", "Draw from the likeliest tokens that add up to this probability",
            [&](const auto& text) { asked.top_p = parse_number("--top-p", text, 0, 1); });
  add_value(verb, "--seed", "N", "Draw tokens, with this seed (0)",
            [&](const auto& text) { asked.seed = parse_count("--seed", text, SIZE_MAX, 0); });
  add_value(verb, "--repetition-penalty", "R", "Above 1, make tokens that have come less likely",
            [&](const auto& text) {
              asked.repetition_penalty = parse_number("--repetition-penalty", text, 1e-6, 1e6);
            });
  for (const char* drawing : {"--temperature", "--top-k", "--top-p"})
    verb->get_option("--greedy")->excludes(drawing);
}

CLI::App* add_generate(CLI::App& app, Arguments& arguments) {
  GenerateArguments& asked = arguments.generate;
  CLI::App* verb = app.add_subcommand("generate", "Continue a text with a Hugging Face decoder");
  verb->add_option("folder", arguments.file, "The model, as it was downloaded")->required();
  // Bound to a list, these would lose a text such as "{}" to CLI11's own syntax.
  const auto add_repeated = [&](const char* name, const char* value, const char* help) {
    verb->add_option(name)->description(help)->type_name(value)->take_all();
  };
  add_repeated("--prompt", "TEXT", "The text to continue, as it is; several make one batch");
  verb->add_flag("--chat", asked.is_chat, "Put each prompt in the model's chat template");
  add_value(verb, "--system", "TEXT", "With --chat, the system message",
            [&](const auto& text) { asked.system = text; });
  add_value(verb, "--max-tokens,--max-new-tokens", "N", "The most new tokens (256)",
            [&](const auto& text) {
              asked.generation.max_tokens =
                  static_cast<std::int64_t>(parse_count("--max-tokens", text, INT32_MAX));
            });
  add_sampling(verb, asked);
  add_repeated("--stop", "TEXT", "End before this text");
  add_repeated("--stop-id", "ID", "End at this token");
  verb->add_flag("--ignore-eos", asked.generation.ignores_eos, "Go past the model's stop tokens");
  add_value(verb, "--ranks", "N", "Split each layer over this many devices (one a process)",
            [&](const auto& text) { asked.ranks = parse_count("--ranks", text, max_devices); });
  add_value(verb, "--dtype", "f32|bf16", "The arithmetic (f32)", [&](const auto& text) {
    const std::optional<DType> dtype = parse_dtype(text);
    if (dtype != DType::f32 && dtype != DType::bf16)
      refuse_usage("--dtype takes f32 or bf16, not \"" + text + '"');
    asked.model.dtype = *dtype;
  });
  add_value(verb, "--quantize", "int8|int4", "Pack the matrices as they load",
            [&](const auto& text) {
              const std::string name = CLI::detail::to_lower(text);
              if (name != "int8" && name != "int4")
                refuse_usage("--quantize takes int8 or int4, not \"" + text + '"');
              asked.model.quantization = name == "int8" ? Quantization::int8 : Quantization::int4;
            });
  add_value(verb, "--perplexity", "FILE",
            "In place of a prompt, measure how well it predicts a text",
            [&](const auto& text) { asked.perplexity_file = text; });
  add_value(verb, "--window", "N", "With --perplexity, the tokens of each part of the text (1024)",
            [&](const auto& text) { asked.window = parse_count("--window", text, INT32_MAX); });
  verb->add_flag("--profile", arguments.profiles, "Print where the time and the memory went");
  verb->get_option("--system")->needs("--chat");
  verb->get_option("--window")->needs("--perplexity");
  verb->get_option("--perplexity")->excludes("--prompt", "--chat", "--max-tokens");
  verb->footer("Ctrl-C stops it.");
  return verb;
}

void settle_generate(const CLI::App& verb, GenerateArguments& asked) {
  asked.prompts = verb.get_option("--prompt")->results();
  if (asked.prompts.empty() && !asked.perplexity_file)
    refuse_usage("generate needs --prompt TEXT, or --perplexity FILE");
  asked.generation.stop_texts = verb.get_option("--stop")->results();
  if (std::ranges::count(asked.generation.stop_texts, "") > 0)
    refuse_usage("--stop takes a text, and this one is empty");
  for (const std::string& id : verb.get_option("--stop-id")->results()) {
    asked.generation.stop_ids.push_back(
        static_cast<std::int64_t>(parse_count("--stop-id", id, INT32_MAX, 0)));
  }
}

}  // namespace

Arguments parse_arguments(std::span<const char* const> words) {
  Arguments arguments;
  std::vector<std::string> settings;
  std::string level(name_of(arguments.runtime.log_level));
  std::string kind;
  CheckpointOptions checkpoint;

  CLI::App app("Runs tensor programs across devices.", "rondo");
  app.set_version_flag("--version", "rondo " + std::string(version()));
  app.footer("Exit status: 0 done, 1 failed while running, 2 refused before running.");
  app.require_subcommand(0, 1);
  CLI::App* run = add_run(app, arguments, checkpoint);
  CLI::App* check = app.add_subcommand("check", "Make every check that needs no data");
  CLI::App* graph = app.add_subcommand("graph", "Draw a program in Graphviz's DOT language");
  graph->add_flag("--optimized", arguments.draws_optimized, "Draw it as the compiler leaves it");
  CLI::App* ops = app.add_subcommand("ops", "List the ops, or describe one");
  ops->add_option("name", arguments.op, "The op");
  ops->add_flag("--markdown", arguments.as_markdown, "Print the table that the manual has");
  ops->add_flag("--header", arguments.as_header, "Print the ops' eager functions as a C++ header")
      ->excludes("name", "--markdown");
  CLI::App* schema = app.add_subcommand("schema", "Print a JSON Schema for program files");
  CLI::App* bench = add_bench(app, arguments.bench);
  CLI::App* generate = add_generate(app, arguments);
  CLI::App* devices = app.add_subcommand("devices", "List the machine's cores and cards");
  CLI::App* exporting =
      app.add_subcommand("export", "Make one file of a checkpoint and its shards");
  exporting->add_option("checkpoint", arguments.file, "The checkpoint")->required();
  exporting->add_option("file", arguments.destination, "The safetensors file to write")->required();
  for (CLI::App* verb : {run, check, graph}) {
    verb->add_option("file", arguments.file, "The program, in YAML or JSON, or a .onnx model")
        ->required();
    add_list(verb, "--set", "NAME=VALUE", "Give a param another value, written as YAML", settings);
  }
  for (CLI::App* verb : {check, graph}) {
    add_list(verb, "--input", "NAME=FILE", "Fit a .onnx model to this input, as run does",
             arguments.inputs);
  }
  for (CLI::App* verb : {run, check, graph, ops, schema})
    add_list(verb, "--load", "FILE", "Add the ops of a plug-in, and so run its code",
             arguments.plugins);
  for (CLI::App* verb : {run, bench, generate}) {
    add_value(verb, "--threads", "N", "The most threads that run kernels (one a core)",
              [&](const auto& text) {
                arguments.runtime.threads = parse_count("--threads", text, max_threads);
              });
  }
  for (CLI::App* place : {&app, run, check, graph, bench, generate}) {
    place->add_flag_callback(
        "--alone", [&] { arguments.runtime.is_alone = true; },
        "Under a launcher such as mpirun, stay out of its job");
    add_value(place, "--processes", "N", "Start this many processes on this host, as one job",
              [&](const auto& text) {
                arguments.processes = parse_count("--processes", text, max_processes);
              });
    place->add_option("--place-on", kind, "With gpu, run each device on a logical GPU")
        ->transform(CLI::IsMember({"gpu"}, CLI::ignore_case))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
  for (CLI::App* place :
       {&app, run, check, graph, ops, schema, bench, generate, devices, exporting}) {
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
    refuse_usage((app.get_subcommands().empty() ? expected_verb + std::string(": ") : "") +
                 error.what());
  }
  if (app.get_subcommands().empty()) refuse_usage(expected_verb);

  // In the order of Action.
  const std::array verbs{run, check, graph, bench, generate, devices, ops, schema, exporting};
  arguments.action = static_cast<Arguments::Action>(
      std::ranges::find(verbs, app.get_subcommands()[0]) - verbs.begin());
  if (bench->parsed()) settle_bench(*bench, arguments.bench);
  if (generate->parsed()) settle_generate(*generate, arguments.generate);
  settle_run(*run, checkpoint, arguments);
  if (arguments.processes &&
      (devices->parsed() || ops->parsed() || schema->parsed() || exporting->parsed()))
    refuse_usage("--processes is not for " + app.get_subcommands()[0]->get_name());
  arguments.places_on_gpu = kind == "gpu";
  for (const std::string& setting : settings) arguments.params.push_back(parse_setting(setting));
  arguments.runtime.log_level =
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
