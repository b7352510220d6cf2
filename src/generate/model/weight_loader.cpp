#include "generate/model/weight_loader.hpp"

#include <malloc.h>

#include <algorithm>
#include <map>
#include <utility>

#include "generate/errors.hpp"

namespace rondo::generation {
namespace {

// The elements of a row that share one scale.
constexpr std::int64_t quantized_block = 32;

// Matrices are converted a band of rows at a time. No large one is then in memory twice, and a
// band stays in the cache.
std::int64_t rows_in_band(std::int64_t row_elements) {
  return std::max<std::int64_t>((std::int64_t{1} << 17) / row_elements, 1);
}

bool splits_inputs(const Sharding& sharding) { return !sharding.empty() && sharding[0].axis == 1; }

// Whatever the number of ranks, so that all numbers of ranks compute with the same weights.
bool has_whole_blocks(const StoredModule& stored, const Sharding& sharding) {
  return stored.shape.rank() == 2 &&
         (splits_inputs(sharding) ? sharding[0].block : stored.shape[1]) % quantized_block == 0;
}

}  // namespace

WeightLoader::WeightLoader(WeightFiles& files, Partitioner& partitioner,
                           const ModelOptions& options)
    : files_(files),
      partitioner_(partitioner),
      options_(options),
      runtime_({.cpus = 1, .threads = options.load_threads, .is_alone = true}) {}

Module WeightLoader::load(const StoredModule& stored, const Sharding& sharding) {
  return load_as(stored, sharding, options_.quantization);
}

Module WeightLoader::load_table(const StoredModule& stored, const Sharding& sharding) {
  return load_as(stored, sharding, std::min(options_.quantization, Quantization::int8));
}

Module WeightLoader::load_as(const StoredModule& stored, const Sharding& sharding,
                             Quantization quantization) {
  const auto load_weight = [&]() -> Module {
    if (stored.shape.rank() == 1) return {load_vector(stored.weight, stored, sharding)};
    if (quantization != Quantization::none && has_whole_blocks(stored, sharding))
      return load_quantized(stored, sharding, quantization == Quantization::int8 ? 8 : 4);
    return {mark(stored.weight, {files_.type(stored.weight).value().dtype, stored.shape}, sharding,
                 [&](const Share& share) { return read_matrix(stored, share); })};
  };
  Module loaded = load_weight();
  if (stored.bias)
    loaded.bias =
        load_vector(*stored.bias, stored, splits_inputs(sharding) ? Sharding() : sharding);
  trim_heap(stored.shape.count());
  return loaded;
}

// Parsing and converting leave holes between the weights that stay, and malloc would keep their
// pages: for GPT-2 that is a third as much again as the weights.
void WeightLoader::trim_heap(std::int64_t loaded_elements) {
  constexpr std::int64_t elements_between_trims = std::int64_t{1} << 22;
  untrimmed_elements_ += loaded_elements;
  if (untrimmed_elements_ < elements_between_trims) return;
  untrimmed_elements_ = 0;
  malloc_trim(0);
}

Variable WeightLoader::mark(const std::string& name, const TensorType& whole,
                            const Sharding& sharding, const ShareLoader& load_share) {
  if (options_.stop.stop_requested()) fail(Code::cancelled, "the loading was stopped");
  Variable variable({.name = name, .dtype = whole.dtype, .shapes = {whole.shape}});
  partitioner_.mark(variable, sharding, load_share);
  return variable;
}

Variable WeightLoader::load_vector(const std::string& name, const StoredModule& stored,
                                   const Sharding& sharding) {
  return mark(name, {options_.dtype, {stored.shape[0]}}, sharding, [&](const Share& share) {
    Tensor part = files_.rows(name, stored.first_output + share.starts[0], share.shape[0]);
    if (part.dtype() == options_.dtype) return part;
    return std::move(apply("Cast", std::move(part), {{"to", options_.dtype}})[0]);
  });
}

Module WeightLoader::load_quantized(const StoredModule& stored, const Sharding& sharding,
                                    std::int64_t bits) {
  Sharding of_blocks = sharding;
  if (splits_inputs(sharding)) of_blocks[0].block /= quantized_block;
  // A share's scales come with its codes, and wait here for their own variable.
  std::map<std::pair<std::int64_t, std::int64_t>, Tensor> scales;
  const auto load_codes = [&](const Share& share) {
    Tensors packed = quantize(stored,
                              {{share.starts[0], share.starts[1] * quantized_block},
                               {share.shape[0], share.shape[1] * quantized_block}},
                              bits);
    scales[{share.starts[0], share.starts[1]}] = std::move(packed[1]);
    return std::move(packed[0]);
  };
  const auto load_scales = [&](const Share& share) {
    return std::move(scales.at({share.starts[0], share.starts[1]}));
  };
  const std::int64_t rows = stored.shape[0];
  const std::int64_t blocks = stored.shape[1] / quantized_block;
  const TensorType codes{bits == 8 ? DType::i8 : DType::u8,
                         {rows, blocks, quantized_block * bits / 8}};
  return {mark(stored.weight, codes, of_blocks, load_codes),
          mark(stored.weight + ".scales", {DType::f16, {rows, blocks}}, of_blocks, load_scales)};
}

// Whole rows stay mapped. Columns are copied, and their map is dropped.
Tensor WeightLoader::read_stored(const std::string& name, const Share& share) {
  Tensor rows = files_.rows(name, share.starts[0], share.shape[0]);
  if (rows.shape() == share.shape) return rows;
  return take_share(rows, {{0, share.starts[1]}, share.shape});
}

Tensor WeightLoader::read_matrix(const StoredModule& stored, const Share& share) {
  if (!stored.is_transposed) return read_stored(stored.weight, share);
  const std::int64_t outputs = share.shape[0];
  const std::int64_t inputs = share.shape[1];
  Tensor matrix(files_.type(stored.weight).value().dtype, share.shape);
  const auto width = static_cast<std::int64_t>(size_of(matrix.dtype()));
  const std::int64_t band = rows_in_band(stored.shape[0]);
  for (std::int64_t input = 0; input < inputs && outputs > 0; input += band) {
    const std::int64_t count = std::min(band, inputs - input);
    const Share part{{share.starts[1] + input, stored.first_output + share.starts[0]},
                     {count, outputs}};
    const Tensor turned = apply("Transpose", read_stored(stored.weight, part), {})[0];
    for (std::int64_t row = 0; row < outputs; ++row) {
      std::copy_n(turned.data() + row * count * width, count * width,
                  matrix.mutable_data() + (row * inputs + input) * width);
    }
  }
  return matrix;
}

Tensors WeightLoader::quantize(const StoredModule& stored, const Share& share, std::int64_t bits) {
  const std::int64_t rows = share.shape[0];
  const std::int64_t blocks = share.shape[1] / quantized_block;
  const std::int64_t band = stored.is_transposed ? rows : rows_in_band(stored.shape[1]);
  Tensors packed;
  packed.emplace_back(bits == 8 ? DType::i8 : DType::u8,
                      Shape{rows, blocks, quantized_block * bits / 8});
  packed.emplace_back(DType::f16, Shape{rows, blocks});
  for (std::int64_t row = 0; row < rows && blocks > 0; row += band) {
    const Share part{{share.starts[0] + row, share.starts[1]},
                     {std::min(band, rows - row), share.shape[1]}};
    const Tensors made = apply("Quantize", read_matrix(stored, part), {{"bits", bits}}, 2);
    for (std::size_t result = 0; result < packed.size(); ++result) {
      const std::size_t row_bytes = packed[result].bytes() / static_cast<std::size_t>(rows);
      std::copy_n(made[result].data(), made[result].bytes(),
                  packed[result].mutable_data() + static_cast<std::size_t>(row) * row_bytes);
    }
  }
  return packed;
}

Tensors WeightLoader::apply(const char* op, Tensor input, Attributes attributes,
                            std::size_t results) {
  GraphBuilder builder(runtime_.devices());
  const Integers shape(input.shape().begin(), input.shape().end());
  const ValueRef fed =
      builder.add({.op = "Input", .attributes = {{"dtype", input.dtype()}, {"shape", shape}}});
  const ValueRef first =
      builder.add({.op = op, .inputs = {fed}, .attributes = std::move(attributes)});
  for (std::size_t result = 0; result < results; ++result) builder.output({first.node, result});
  Tensors made;
  for (auto& output : runtime_.run(std::move(builder).build(), {std::move(input)}).get())
    made.push_back(std::move(output[0].tensor));
  return made;
}

}  // namespace rondo::generation
