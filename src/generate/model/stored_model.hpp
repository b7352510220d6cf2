// Where each architecture keeps its weights: their names in the files, and their shapes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "generate/model/config.hpp"
#include "generate/model/weight_files.hpp"

namespace rondo::generation {

/// A projection, a norm or an embedding.
struct StoredModule {
  std::string weight;
  std::optional<std::string> bias{};
  /// The shape as the model uses it: [outputs, inputs] for a matrix.
  Shape shape;
  /// Whether the file has it as [inputs, outputs].
  bool is_transposed = false;
  /// Where its outputs start, if it shares its tensors with other modules.
  std::int64_t first_output = 0;
};

struct StoredLayer {
  StoredModule attention_norm, query, key, value, output, mlp_norm, up, down;
  std::optional<StoredModule> query_norm{}, key_norm{}, gate{};
};

struct StoredModel {
  StoredModule tokens, norm;
  std::optional<StoredModule> positions{};
  /// Without one, the table of tokens is the head too.
  std::optional<StoredModule> head{};
  std::vector<StoredLayer> layers{};
};

/// Notes every tensor that the files lack, or have with another shape or a dtype that is no float,
/// and every tensor of the decoder that the model would not use.
StoredModel find_weights(const Config& config, const WeightFiles& files, Problems& problems);

}  // namespace rondo::generation
