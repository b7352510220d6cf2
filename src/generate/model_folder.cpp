#include "generate/model_folder.hpp"

#include <algorithm>
#include <fstream>
#include <string>

#include "files/file_kind.hpp"
#include "generate/decoding/sampler.hpp"
#include "generate/errors.hpp"

namespace rondo {
namespace {

// Hugging Face's cache keeps a folder for each revision, and the name of the latest in refs/main.
std::filesystem::path folder_of_files(const std::filesystem::path& path) {
  std::error_code error;
  if (!is_directory(path, error)) {
    refuse_wrong_kind(path, FileRole::model_folder, '"' + path.string() + '"');
    generation::fail(
        Code::not_found,
        "\"{}\" is not a folder; give the one that has the model's config.json. To get "
        "a model from Hugging Face, run: hf download NAME --local-dir FOLDER",
        path.string());
  }
  std::string revision;
  if (is_regular_file(path / "refs/main", error)) std::ifstream(path / "refs/main") >> revision;
  const bool is_cached = !revision.empty() && !exists(path / "config.json", error);
  return is_cached ? path / "snapshots" / std::filesystem::path(revision).filename() : path;
}

Sampling read_sampling(const generation::Settings& settings) {
  const Sampling usual;
  const Sampling sampling{
      .is_greedy = !settings.flag("do_sample", false),
      .temperature = settings.number("temperature", usual.temperature, true),
      .top_k = std::max<std::int64_t>(settings.count("top_k", usual.top_k, -1), 0),
      .top_p = settings.number("top_p", usual.top_p, true),
      .repetition_penalty = settings.number("repetition_penalty", 1)};
  generation::check_sampling(sampling);
  return sampling;
}

}  // namespace

ModelFolder::ModelFolder(const std::filesystem::path& path) : state_(std::make_shared<State>()) {
  State& state = *state_;
  state.path = folder_of_files(path);
  generation::Problems problems;
  const bool has_config = problems.attempt([&] {
    const generation::Settings settings(state.path / "config.json", problems);
    state.config = generation::read_config(settings);
    state.stop_ids = settings.integers("eos_token_id");
  });
  problems.attempt([&] {
    const std::filesystem::path file = state.path / "generation_config.json";
    std::error_code taken_as_absent;
    if (!exists(symlink_status(file, taken_as_absent))) return;
    const generation::Settings settings(file, problems);
    if (settings.has("eos_token_id")) state.stop_ids = settings.integers("eos_token_id");
    state.sampling = read_sampling(settings);
  });
  problems.attempt([&] {
    generation::check_downloaded(state.path / "tokenizer.json");
    state.tokenizer = Tokenizer::load(state.path / "tokenizer.json");
  });
  problems.attempt([&] {
    state.files.open(state.path, problems);
    if (has_config) state.stored = generation::find_weights(state.config, state.files, problems);
  });
  problems.throw_if_any(state.path);
}

const std::filesystem::path& ModelFolder::path() const noexcept { return state_->path; }
const Tokenizer& ModelFolder::tokenizer() const noexcept { return *state_->tokenizer; }
std::int64_t ModelFolder::context() const noexcept { return state_->config.context; }
const Sampling& ModelFolder::sampling() const noexcept { return state_->sampling; }

void ModelFolder::check_prompt(std::span<const std::int64_t> prompt) const {
  if (prompt.empty()) generation::refuse("the prompt has no tokens to continue");
  if (std::ssize(prompt) > context()) {
    generation::fail(Code::out_of_range,
                     "the prompt has {} tokens, which is past the model's context of {}",
                     prompt.size(), context());
  }
  for (const std::int64_t id : prompt) {
    if (id >= 0 && id < state_->config.vocabulary) continue;
    generation::fail(Code::out_of_range,
                     "the prompt has the token {}, but the model's vocab_size is {}", id,
                     state_->config.vocabulary);
  }
}

}  // namespace rondo
