// A fused node's elementwise parts as the steps of one launch on a GPU.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "gpu/work/work.hpp"
#include "graph/graph_data.hpp"

namespace rondo {

/// Arrays are numbered: the node's inputs, and then either its product or its variables' old
/// values. The results are the variables' new values, or else that of the last part.
struct GpuChain {
  /// The work lacks its walk and its addresses.
  work::Chain work;
  /// The array of each of the work's inputs, and of each of its scalars.
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> scalars;
};

/// Whether a chain on a GPU has a step for a node of this op, from its last input's dtype to its
/// result's.
bool has_gpu_step(const OpDefinition& op, DType from, DType to);

/// Each part is a product or has a step. `are_scalars` says which inputs are sure to have one
/// element. Gives nothing if the parts need more registers than a chain has.
std::optional<GpuChain> gpu_chain_of(const Fusion& fusion, const std::vector<bool>& are_scalars,
                                     std::span<const DType> part_dtypes);

}  // namespace rondo
