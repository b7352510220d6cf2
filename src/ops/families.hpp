// The families of built-in ops. Each adds its ops to a registry as a user's code would.
#pragma once

#include "op/vector/loops.hpp"
#include "rondo/op.hpp"

namespace rondo::ops {

void add_input_ops(OpRegistry& registry);
void add_collective_ops(OpRegistry& registry);

void add_unary_ops(OpRegistry& registry);
void add_binary_ops(OpRegistry& registry);
void add_library_ops(OpRegistry& registry);
void add_composite_ops(OpRegistry& registry);
void add_state_ops(OpRegistry& registry);
void add_random_ops(OpRegistry& registry);
void add_source_ops(OpRegistry& registry);
void add_matrix_ops(OpRegistry& registry);
void add_layout_ops(OpRegistry& registry);
void add_like_ops(OpRegistry& registry);
void add_selection_ops(OpRegistry& registry);
void add_slice_ops(OpRegistry& registry);
void add_gather_ops(OpRegistry& registry);
void add_scatter_ops(OpRegistry& registry);
void add_top_k_op(OpRegistry& registry);
void add_non_zero_op(OpRegistry& registry);
void add_cum_sum_op(OpRegistry& registry);
void add_reduce_ops(OpRegistry& registry);
void add_softmax_ops(OpRegistry& registry);
void add_norm_ops(OpRegistry& registry);

// The ops in control/, whose kernels have the runtime run their bodies.
void add_if_op(OpRegistry& registry);
void add_loop_op(OpRegistry& registry);
void add_loop_grad_op(OpRegistry& registry);

// The ops in image/.
void add_conv_ops(OpRegistry& registry);
void add_pool_ops(OpRegistry& registry);
void add_batch_norm_op(OpRegistry& registry);
void add_pad_ops(OpRegistry& registry);
void add_resize_ops(OpRegistry& registry);

// The ops in transformer/.
void add_linear_ops(OpRegistry& registry);
void add_quantize_ops(OpRegistry& registry);
void add_rotary_ops(OpRegistry& registry);
void add_attention_ops(OpRegistry& registry);

// The ops in math/, whose loops are those of the best instruction set that this machine has.
void add_elementary_ops(OpRegistry& registry);
void add_exponential_ops(OpRegistry& registry);
void add_piecewise_ops(OpRegistry& registry);

// The loops that the exponential family lends to softmax and attention.
UnaryLoop exp_loop(DType dtype);
UnaryLoop log_loop(DType dtype);
UnaryLoop tanh_loop(DType dtype);

}  // namespace rondo::ops
