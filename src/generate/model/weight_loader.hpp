// Turning stored weights into variables on a mesh, a share at a time.
#pragma once

#include <optional>
#include <vector>

#include "generate/model/stored_model.hpp"
#include "rondo/generate.hpp"
#include "rondo/sharding.hpp"

namespace rondo::generation {

/// The variables of a projection, a norm or an embedding, as a graph for one device names them.
struct Module {
  /// The codes, if it is quantised.
  Variable weight;
  std::optional<Variable> scales{};
  std::optional<Variable> bias{};
};

class WeightLoader {
 public:
  /// All the arguments must outlive it.
  WeightLoader(WeightFiles& files, Partitioner& partitioner, const ModelOptions& options);

  /// A matrix keeps its stored width unless it is quantised, and a vector gets the arithmetic's
  /// dtype. A bias is split as its matrix's rows are.
  Module load(const StoredModule& stored, const Sharding& sharding = {});
  /// For the vocabulary's tables, which get at least 8 bits: 4 cost far more accuracy here.
  Module load_table(const StoredModule& stored, const Sharding& sharding);

 private:
  Module load_as(const StoredModule& stored, const Sharding& sharding, Quantization quantization);
  void trim_heap(std::int64_t loaded_elements);
  Variable mark(const std::string& name, const TensorType& whole, const Sharding& sharding,
                const ShareLoader& load_share);
  Variable load_vector(const std::string& name, const StoredModule& stored,
                       const Sharding& sharding);
  Module load_quantized(const StoredModule& stored, const Sharding& sharding, std::int64_t bits);
  /// `read_stored` takes a share of a matrix as its file has it, and `read_matrix` as the model
  /// uses it.
  Tensor read_stored(const std::string& name, const Share& share);
  Tensor read_matrix(const StoredModule& stored, const Share& share);
  /// Gives the codes and the scales.
  Tensors quantize(const StoredModule& stored, const Share& share, std::int64_t bits);
  /// Runs one op in the host's memory.
  Tensors apply(const char* op, Tensor input, Attributes attributes, std::size_t results = 1);

  WeightFiles& files_;
  Partitioner& partitioner_;
  const ModelOptions& options_;
  /// Apart from the model's, whose devices may be GPUs or another process's, and would keep the
  /// blocks that loading has freed.
  Runtime runtime_;
  std::int64_t untrimmed_elements_ = 0;
};

}  // namespace rondo::generation
