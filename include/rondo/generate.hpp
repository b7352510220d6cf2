// Running a Hugging Face decoder from its folder, on one device or split over several. These are in
// the library `rondo::generate`; docs/generate.md lists the models.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/export.h"
#include "rondo/runtime.hpp"
#include "rondo/tokenizer.hpp"

namespace rondo {

using TokenIds = std::vector<std::int64_t>;

/// How the next token is chosen. The penalty applies first, then the temperature, top-k and top-p.
struct Sampling {
  /// Takes the likeliest token, as a temperature of 0 does.
  bool is_greedy = true;
  double temperature = 1;
  /// Keeps this many of the likeliest tokens; 0 keeps all.
  std::int64_t top_k = 50;
  /// Keeps the fewest likeliest tokens whose probabilities add up to this.
  double top_p = 1;
  /// Above 1, the penalty makes the tokens of the prompt and of the text so far less likely.
  double repetition_penalty = 1;
  /// Each prompt of a batch draws from a generator of its own, with this seed.
  std::uint64_t seed = 0;
};

/// A model's files, checked against each other, with no weight read yet. Copies share the open
/// files. Safe from any thread.
class RONDO_API ModelFolder {
 public:
  /// Takes a folder with `config.json`, or a model's folder in Hugging Face's cache. Throws one
  /// Error that names all that is missing, damaged or not supported.
  explicit ModelFolder(const std::filesystem::path& path);

  /// The folder that holds the files, as `ChatTemplate::load` needs it.
  [[nodiscard]] const std::filesystem::path& path() const noexcept;
  [[nodiscard]] const Tokenizer& tokenizer() const noexcept;
  /// The most positions in one sequence.
  [[nodiscard]] std::int64_t context() const noexcept;
  /// What `generation_config.json` asks for.
  [[nodiscard]] const Sampling& sampling() const noexcept;

  /// Throws if the prompt is empty, is past the context or has an id that the model lacks.
  void check_prompt(std::span<const std::int64_t> prompt) const;

 private:
  friend class LanguageModel;
  struct State;
  std::shared_ptr<State> state_;
};

enum class Quantization : std::uint8_t { none, int8, int4 };

struct ModelOptions {
  /// The devices that share each layer, with at least one in every process. By default they are the
  /// first device of each process.
  std::optional<Group> ranks{};
  /// The arithmetic: f32 or bf16. Matrices keep their stored width whatever this is.
  DType dtype = DType::f32;
  Quantization quantization = Quantization::none;
  /// The most threads that quantise and transpose weights; 0 gives one a core.
  std::size_t load_threads = 0;
  /// Ends the loading as `cancelled`.
  std::stop_token stop{};
};

struct GenerateOptions {
  /// The most new tokens for each prompt, which also sizes the cache. A sequence ends sooner if it
  /// fills the context.
  std::int64_t max_tokens = 256;
  /// Without one, the folder's.
  std::optional<Sampling> sampling{};
  /// Whether to go on past the model's own stop tokens.
  bool ignores_eos = false;
  /// Further stop tokens.
  TokenIds stop_ids{};
  /// The text ends before the first of these texts.
  std::vector<std::string> stop_texts{};
  /// Gets each prompt's new text as it comes, in whole UTF-8 characters, on the calling thread.
  /// What it throws ends the call, in every process.
  std::function<void(std::size_t prompt, std::string_view text)> on_text{};
  /// Ends the call as `cancelled`, in every process.
  std::stop_token stop{};
};

struct Completion {
  /// The new tokens, with the stop token if one came.
  TokenIds ids;
  /// What follows the prompt's text, without stop tokens and special tokens.
  std::string text;
};

struct Generation {
  /// One for each prompt.
  std::vector<Completion> completions;
  /// Seconds to plan the graph; to read the prompts and choose each one's first token; and to make
  /// all the other tokens.
  double plan_seconds = 0;
  double prefill_seconds = 0;
  double decode_seconds = 0;
};

/// A model's weights on a runtime's devices. The runtime must outlive it. Copies share the weights,
/// and each call has a cache of its own, so calls may overlap. If the runtime spans processes, all
/// make the same calls, and all get the same results.
class RONDO_API LanguageModel {
 public:
  /// Each process loads only its own ranks' shares.
  LanguageModel(Runtime& runtime, const ModelFolder& folder, const ModelOptions& options = {});

  /// Continues the prompts as one batch. It blocks, so it is not for a kernel or a callback.
  [[nodiscard]] Generation generate(std::span<const TokenIds> prompts,
                                    const GenerateOptions& options = {}) const;
  /// Continues one prompt, which is encoded as it is. It blocks, so it is not for a kernel or a
  /// callback.
  [[nodiscard]] Completion generate(std::string_view prompt,
                                    const GenerateOptions& options = {}) const;

  /// For each token but the first, the natural logarithm of its probability after those before it.
  /// The perplexity is e to the power of minus their mean.
  [[nodiscard]] std::vector<double> log_probabilities(std::span<const std::int64_t> ids,
                                                      const std::stop_token& stop = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace rondo
