// What `rondo generate` has been asked for, beside the options of the runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "rondo/generate.hpp"

namespace rondo::command {

struct GenerateArguments {
  std::vector<std::string> prompts;
  bool is_chat = false;
  std::optional<std::string> system;

  std::optional<std::size_t> ranks;
  ModelOptions model;
  /// Without the sampling.
  GenerateOptions generation;

  /// The options below replace parts of the model's own sampling.
  bool is_greedy = false;
  std::optional<double> temperature;
  std::optional<std::int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> repetition_penalty;
  std::optional<std::uint64_t> seed;

  std::optional<std::filesystem::path> perplexity_file;
  std::optional<std::size_t> window;
};

}  // namespace rondo::command
