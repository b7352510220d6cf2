// `rondo generate`: continuing prompts, or measuring a text's perplexity.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iterator>
#include <numeric>

#include "../job.hpp"
#include "../output.hpp"
#include "../signals.hpp"

namespace rondo::command {
namespace {

using Clock = std::chrono::steady_clock;

TokenIds encode_prompt(const ModelFolder& folder, const GenerateArguments& asked,
                       const std::string& prompt) {
  if (!asked.is_chat) return folder.tokenizer().encode(prompt);
  std::vector<ChatMessage> messages;
  if (asked.system) messages.push_back({"system", *asked.system});
  messages.push_back({"user", prompt});
  return folder.tokenizer().encode(ChatTemplate::load(folder.path()).render(messages), false);
}

// A last window of one token has nothing to predict, and is left out.
std::vector<TokenIds> encode_windows(const ModelFolder& folder, const GenerateArguments& asked) {
  constexpr std::size_t usual_window = 1024;
  const std::string name = asked.perplexity_file->string();
  std::error_code left_to_the_stream;
  std::ifstream file(name, std::ios::binary);
  if (!file || std::filesystem::is_directory(name, left_to_the_stream))
    throw Error(Code::not_found, fmt::format("cannot read the text \"{}\"", name));
  const TokenIds ids =
      folder.tokenizer().encode(std::string(std::istreambuf_iterator<char>(file), {}));
  const auto context = static_cast<std::size_t>(folder.context());
  const std::size_t window = asked.window.value_or(std::min(usual_window, context));
  if (window < 2 || window > context) {
    throw Error(Code::out_of_range,
                fmt::format("--window must be from 2 to the model's context of {}", context));
  }
  std::vector<TokenIds> windows;
  for (std::size_t first = 0; first + 1 < ids.size(); first += window) {
    const auto part = std::span(ids).subspan(first, std::min(window, ids.size() - first));
    windows.emplace_back(part.begin(), part.end());
  }
  if (windows.empty())
    throw Error(Code::invalid_argument, fmt::format("\"{}\" has fewer than 2 tokens", name));
  return windows;
}

std::vector<TokenIds> encode_all(const ModelFolder& folder, const GenerateArguments& asked) {
  std::vector<TokenIds> all;
  if (asked.perplexity_file) all = encode_windows(folder, asked);
  for (const std::string& prompt : asked.prompts)
    all.push_back(encode_prompt(folder, asked, prompt));
  for (const TokenIds& ids : all) folder.check_prompt(ids);
  return all;
}

Sampling sampling_for(const ModelFolder& folder, const GenerateArguments& asked) {
  const Sampling& own = folder.sampling();
  const bool asks_to_draw = asked.temperature || asked.top_k || asked.top_p || asked.seed;
  return {.is_greedy = asked.is_greedy || (own.is_greedy && !asks_to_draw),
          .temperature = asked.temperature.value_or(own.temperature),
          .top_k = asked.top_k.value_or(own.top_k),
          .top_p = asked.top_p.value_or(own.top_p),
          .repetition_penalty = asked.repetition_penalty.value_or(own.repetition_penalty),
          .seed = asked.seed.value_or(own.seed)};
}

// The rates are those of the whole batch. A prompt's first new token belongs to the prefill.
std::string as_json(const std::vector<TokenIds>& prompts, const Generation& generation,
                    double load_seconds) {
  std::size_t prefilled = 0;
  std::size_t decoded = 0;
  for (const TokenIds& prompt : prompts) prefilled += prompt.size();
  for (const Completion& each : generation.completions) decoded += each.ids.size() - 1;
  const auto rate = [](std::size_t tokens, double seconds) {
    return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
  };
  std::vector<std::string> objects;
  objects.reserve(prompts.size());
  for (const Completion& each : generation.completions) {
    objects.push_back(fmt::format(
        R"({{"prompt_ids": [{}], "ids": [{}], "text": {}, "load_s": {:.4f}, )"
        R"("prefill_tokens_per_s": {:.3f}, "decode_tokens_per_s": {:.3f}}})",
        fmt::join(prompts[objects.size()], ", "), fmt::join(each.ids, ", "), json_string(each.text),
        load_seconds + generation.plan_seconds, rate(prefilled, generation.prefill_seconds),
        rate(decoded, generation.decode_seconds)));
  }
  return objects.size() == 1 ? objects[0] + '\n'
                             : fmt::format("[{}]\n", fmt::join(objects, ",\n "));
}

std::string heading(std::size_t prompt, std::size_t prompts) {
  return prompts == 1 ? "" : fmt::format("--- {} ---\n", prompt + 1);
}

// The first prompt's text streams out. Gives what is left to print.
std::string continue_prompts(const LanguageModel& model, const std::vector<TokenIds>& prompts,
                             GenerateOptions options, bool streams, bool is_json,
                             double load_seconds) {
  std::string unprinted = heading(0, prompts.size());
  if (streams) {
    options.on_text = [&](std::size_t prompt, std::string_view text) {
      if (prompt == 0) print_text(std::exchange(unprinted, "").append(text));
    };
  }
  const Generation generation = model.generate(prompts, options);
  if (is_json) return as_json(prompts, generation, load_seconds);
  for (std::size_t prompt = 1; prompt < prompts.size(); ++prompt)
    unprinted += '\n' + heading(prompt, prompts.size()) + generation.completions[prompt].text;
  return unprinted + '\n';
}

std::string measure_perplexity(const LanguageModel& model, const std::vector<TokenIds>& windows,
                               const std::stop_token& stop, bool is_json) {
  double sum = 0;
  std::size_t tokens = 0;
  for (const TokenIds& window : windows) {
    const std::vector<double> logarithms = model.log_probabilities(window, stop);
    sum = std::accumulate(logarithms.begin(), logarithms.end(), sum);
    tokens += logarithms.size();
  }
  const double perplexity = std::exp(-sum / static_cast<double>(tokens));
  if (!is_json) return fmt::format("perplexity {:.3f} over {} tokens\n", perplexity, tokens);
  return fmt::format("{{\"perplexity\": {}, \"tokens\": {}}}\n",
                     std::isfinite(perplexity) ? fmt::to_string(perplexity) : "\"inf\"", tokens);
}

}  // namespace

void run_generate(const Arguments& arguments, Standing& standing) {
  const Clock::time_point start = Clock::now();
  const GenerateArguments& asked = arguments.generate;
  Signals signals;
  report_truncated_files();
  std::optional<ModelFolder> folder;
  std::vector<TokenIds> texts;
  const auto open = [&] {
    folder.emplace(arguments.file);
    texts = encode_all(*folder, asked);
  };
  meet_other_processes(status_of(open), arguments, standing, signals.token());

  Console console;
  const Group ranks = Group::of_cpus(asked.ranks.value_or(standing.processes));
  Runtime runtime(setting_for(ranks, arguments, console));
  const auto answering =
      signals.on_quit([&](bool) { console.print_line("rondo: " + runtime.describe()); });
  ModelOptions loading = asked.model;
  loading.ranks = ranks;
  loading.load_threads = arguments.runtime.threads;
  loading.stop = signals.token();
  std::optional<LanguageModel> model;
  runtime.agree(status_of([&] { model.emplace(runtime, *folder, loading); })).get();
  const std::chrono::duration<double> load_time = Clock::now() - start;

  standing.on_error = Exit::failed;
  GenerateOptions options = asked.generation;
  options.sampling = sampling_for(*folder, asked);
  options.stop = signals.token();
  const auto work = [&] {
    const std::string result =
        asked.perplexity_file
            ? measure_perplexity(*model, texts, signals.token(), arguments.json)
            : continue_prompts(*model, texts, options, standing.speaks && !arguments.json,
                               arguments.json, load_time.count());
    if (standing.speaks) print_text(result);
    standing.has_printed = true;
  };
  const Status outcome = status_of(work);
  if (arguments.profiles) {
    const Profile profile = runtime.profile();
    if (standing.speaks) console.print_line(to_string(profile));
  }
  runtime.agree(outcome).get();
}

}  // namespace rondo::command
