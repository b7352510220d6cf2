#include "generate/model/stored_model.hpp"

#include <fmt/core.h>
#include <fmt/format.h>

#include <set>

#include "generate/errors.hpp"

namespace rondo::generation {
namespace {

std::string outermost_module(const std::string& tensor) {
  return tensor.substr(0, tensor.find('.'));
}

// Older versions of transformers saved these, although they follow from the config.
bool is_derived_buffer(const std::string& tensor) {
  return tensor.find("rotary_emb.") != std::string::npos || tensor.ends_with(".attn.bias") ||
         tensor.ends_with(".attn.masked_bias");
}

// Cross-attention reads an encoder's states, and is skipped where there are none.
bool is_cross_attention(const std::string& tensor) {
  return tensor.find(".crossattention.") != std::string::npos ||
         tensor.find(".ln_cross_attn.") != std::string::npos;
}

std::string counted_tensors(const std::vector<std::string>& names) {
  return fmt::format("{} tensor{}: {}", names.size(), names.size() == 1 ? "" : "s",
                     fmt::join(names, ", "));
}

class TensorFinder {
 public:
  /// A model that was saved without its head lacks `prefix` in its names.
  TensorFinder(const WeightFiles& files, Problems& problems, std::string prefix)
      : files_(files), problems_(problems), prefix_(std::move(prefix)) {}

  [[nodiscard]] bool has(const std::string& name) const {
    return files_.lists(prefix_ + name + ".weight") || files_.lists(name + ".weight");
  }

  StoredModule module(const std::string& name, const Shape& shape, bool has_bias = false) {
    return {find(name + ".weight", shape), find_bias(name, shape[0], has_bias), shape};
  }

  /// GPT-2's projections.
  StoredModule transposed(const std::string& name, std::int64_t outputs, std::int64_t inputs) {
    return {find(name + ".weight", {inputs, outputs}),
            find_bias(name, outputs, true),
            {outputs, inputs},
            true};
  }

  void report_missing() const {
    if (!missing_.empty())
      problems_.add(Code::not_found, "the weights lack " + counted_tensors(missing_));
  }

  /// A head beside the decoder, such as a reward model's, cannot change the text and is let be.
  void report_unused() const {
    std::set<std::string> modules{"lm_head", outermost_module(prefix_)};
    for (const std::string& name : used_) modules.insert(outermost_module(name));
    std::vector<std::string> unused;
    for (const std::string& name : files_.names()) {
      if (!used_.contains(name) && modules.contains(outermost_module(name)) &&
          !is_derived_buffer(name) && !is_cross_attention(name))
        unused.push_back(name);
    }
    if (unused.empty()) return;
    problems_.add(Code::invalid_argument,
                  "the model in config.json has no use for " + counted_tensors(unused));
  }

 private:
  std::optional<std::string> find_bias(const std::string& name, std::int64_t outputs,
                                       bool has_bias) {
    return has_bias ? std::optional(find(name + ".bias", {outputs})) : std::nullopt;
  }

  std::string find(const std::string& bare, const Shape& shape) {
    std::string name = files_.lists(bare) || bare.starts_with("lm_head") ? bare : prefix_ + bare;
    if (files_.lists(name)) {
      used_.insert(name);
      problems_.attempt([&] { check(name, shape); });
    } else {
      missing_.push_back(name);
    }
    return name;
  }

  void check(const std::string& name, const Shape& shape) const {
    const std::optional<TensorType> type = files_.type(name);
    if (!type || (type->shape == shape && is_float(type->dtype) && type->dtype != DType::f64))
      return;
    refuse("tensor {} is {}, but config.json calls for {} of f32, f16 or bf16", name,
           to_string(*type), to_string(shape));
  }

  const WeightFiles& files_;
  Problems& problems_;
  std::string prefix_;
  std::set<std::string> used_;
  std::vector<std::string> missing_;
};

StoredLayer find_llama_layer(TensorFinder& finder, const Config& config, std::size_t index) {
  const auto find = [&](const char* name, const Shape& shape, bool has_bias = false) {
    return finder.module(fmt::format("layers.{}.{}", index, name), shape, has_bias);
  };
  const std::int64_t width = config.width;
  const std::int64_t queries = config.heads * config.head_width;
  const std::int64_t keys = config.key_heads * config.head_width;
  StoredLayer layer{.attention_norm = find("input_layernorm", {width}),
                    .query = find("self_attn.q_proj", {queries, width}, config.has_qkv_bias),
                    .key = find("self_attn.k_proj", {keys, width}, config.has_qkv_bias),
                    .value = find("self_attn.v_proj", {keys, width}, config.has_qkv_bias),
                    .output = find("self_attn.o_proj", {width, queries}, config.has_output_bias),
                    .mlp_norm = find("post_attention_layernorm", {width}),
                    .up = find("mlp.up_proj", {config.mlp_width, width}, config.has_mlp_bias),
                    .down = find("mlp.down_proj", {width, config.mlp_width}, config.has_mlp_bias),
                    .gate = find("mlp.gate_proj", {config.mlp_width, width}, config.has_mlp_bias)};
  if (config.has_head_norms) {
    layer.query_norm = find("self_attn.q_norm", {config.head_width});
    layer.key_norm = find("self_attn.k_norm", {config.head_width});
  }
  return layer;
}

StoredLayer find_gpt2_layer(TensorFinder& finder, const Config& config, std::size_t index) {
  const std::string prefix = fmt::format("h.{}.", index);
  const std::int64_t width = config.width;
  const StoredModule joined = finder.transposed(prefix + "attn.c_attn", 3 * width, width);
  const auto third = [&](std::int64_t place) {
    return StoredModule{joined.weight, joined.bias, {width, width}, true, place * width};
  };
  return {.attention_norm = finder.module(prefix + "ln_1", {width}, true),
          .query = third(0),
          .key = third(1),
          .value = third(2),
          .output = finder.transposed(prefix + "attn.c_proj", width, width),
          .mlp_norm = finder.module(prefix + "ln_2", {width}, true),
          .up = finder.transposed(prefix + "mlp.c_fc", config.mlp_width, width),
          .down = finder.transposed(prefix + "mlp.c_proj", width, config.mlp_width)};
}

}  // namespace

StoredModel find_weights(const Config& config, const WeightFiles& files, Problems& problems) {
  const bool is_gpt2 = config.family == Family::gpt2;
  TensorFinder finder(files, problems, is_gpt2 ? "transformer." : "model.");
  const Shape table{config.vocabulary, config.width};
  // Of two tied tensors, a file may keep either.
  std::string tokens = is_gpt2 ? "wte" : "embed_tokens";
  if (config.ties_embeddings && !finder.has(tokens) && finder.has("lm_head")) tokens = "lm_head";

  StoredModel model{.tokens = finder.module(tokens, table),
                    .norm = finder.module(is_gpt2 ? "ln_f" : "norm", {config.width}, is_gpt2)};
  if (is_gpt2) model.positions = finder.module("wpe", {config.context, config.width});
  // As in transformers, a head that is stored beside the embeddings is used even if they are tied.
  if (!config.ties_embeddings || (tokens != "lm_head" && finder.has("lm_head")))
    model.head = finder.module("lm_head", table);
  for (std::size_t index = 0; index < config.layers.size(); ++index)
    model.layers.push_back((is_gpt2 ? find_gpt2_layer : find_llama_layer)(finder, config, index));
  finder.report_missing();
  finder.report_unused();
  return model;
}

}  // namespace rondo::generation
