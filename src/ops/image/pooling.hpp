// Pooling on a CPU. It takes the work that a GPU is given, with addresses in the host's memory.
#pragma once

#include "gpu/work/image_work.hpp"
#include "rondo/kernel.hpp"

namespace rondo::ops {

void run_on_cpu(KernelContext& context, const work::Pool& pool);
void run_on_cpu(KernelContext& context, const work::Unpool& unpool);

/// Whether the window cuts a plane into squares of 2 by 2, and leaves out an odd row or column.
bool is_halving(const work::Window& window);
/// MaxPool's gradient for such a window. It reads the pooled pictures in place of indices.
void spread_halved_maxima(KernelContext& context, const work::Unpool& unpool,
                          const std::byte* pictures);

}  // namespace rondo::ops
