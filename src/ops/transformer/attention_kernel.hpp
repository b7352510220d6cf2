// Attention and its gradient on a CPU.
#pragma once

#include "gpu/work/transformer.hpp"
#include "rondo/kernel.hpp"

namespace rondo::ops {

/// The queries, the result and a mask of floats are f32.
void attend_on_cpu(KernelContext& context, const work::Attention& work);

/// Does all the stages of the work.
void differentiate_attention_on_cpu(KernelContext& context, const work::AttentionGrad& work);

}  // namespace rondo::ops
