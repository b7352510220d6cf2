// The kernel of a fused node on a GPU.
#pragma once

#include <memory>

#include "compiler/gpu_chain.hpp"

namespace rondo {

/// The kernel launches the chain, after the product if there is one. A chain that the product can
/// take as its epilogue needs no launch of its own.
Kernel fused_gpu_kernel(std::shared_ptr<const Fusion> fusion, GpuChain chain);

}  // namespace rondo
