// The built-in ops as eager calls; docs/ops.md says what each does. Each returns at once, and fails
// as `call_op` does, which also reaches the attributes that a function does not offer. Most of the
// functions are generated into op_functions.hpp. Here are those whose parameters differ from their
// op's schema.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "rondo/collective.hpp"
#include "rondo/export.h"
#include "rondo/op_functions.hpp"
#include "rondo/operand.hpp"
#include "rondo/value.hpp"

namespace rondo {

inline Value operator+(const Operand& a, const Operand& b) { return add(a, b, a.site); }
inline Value operator-(const Operand& a, const Operand& b) { return sub(a, b, a.site); }
inline Value operator*(const Operand& a, const Operand& b) { return mul(a, b, a.site); }
inline Value operator/(const Operand& a, const Operand& b) { return div(a, b, a.site); }
inline Value operator-(const Operand& x) { return neg(x.value, x.site); }

RONDO_API Value constant(Runtime& runtime, const Tensor& value, const Site& site = {});
RONDO_API Value range(Runtime& runtime, const Tensor& start, const Tensor& limit,
                      const Tensor& delta, const Site& site = {});
/// Each call, and each replay of one, draws new numbers.
RONDO_API Value random_uniform(Runtime& runtime, Integers shape, double low = 0, double high = 1,
                               DType dtype = DType::f32, std::int64_t seed = 0,
                               const Site& site = {});
RONDO_API Value random_normal(Runtime& runtime, Integers shape, double mean = 0, double scale = 1,
                              DType dtype = DType::f32, std::int64_t seed = 0,
                              const Site& site = {});

struct GemmOptions {
  double alpha = 1;
  double beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;
};
RONDO_API Value gemm(const Value& a, const Value& b, const std::optional<Value>& c = {},
                     const GemmOptions& options = {}, const Site& site = {});

/// Each row's loss.
RONDO_API Value softmax_cross_entropy(const Value& logits, const Value& labels,
                                      const Site& site = {});

RONDO_API Value concat(Values parts, std::int64_t axis = 0, const Site& site = {});

/// Gives the value that the variable then has, as `assign_add` and `assign_sub` do. Updates and
/// `read` take effect in the order called. After an update that fails, the variable is
/// `failed_precondition` until it is assigned.
RONDO_API Value assign(const Variable& variable, const Value& x, const Site& site = {});

// Collectives, among the members of the group that the op runs on.
RONDO_API Value all_reduce(const Value& x, Reduce reduce = Reduce::sum, const Site& site = {});
RONDO_API Value reduce_scatter(const Value& x, Reduce reduce = Reduce::sum, const Site& site = {});
/// Receives a tensor of `type` that `from` sends with `key`. `site` says where the op runs.
RONDO_API Value receive(Runtime& runtime, Device from, std::string key, const TensorType& type,
                        const Site& site = {});

}  // namespace rondo
