// The built-in ops as eager calls; docs/ops.md says what each does. Each returns at once, and fails
// as `call_op` does, which also reaches the attributes that are not offered here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>

#include "rondo/collective.hpp"
#include "rondo/export.h"
#include "rondo/value.hpp"

namespace rondo {

/// A value, or a plain number that takes the dtype of the value beside it. For an integer dtype
/// the number must be whole and in range.
struct Operand {
  Operand(Value given, Site::Here here = Site::Here::current()) noexcept
      : value(std::move(given)), site(here) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number given, Site::Here here = Site::Here::current()) noexcept
      : number(given), site(here) {}

  Value value;
  std::optional<long double> number;
  /// For an operator, which has no last argument to spare.
  Site site;
};

// Sources.
RONDO_API Value constant(Runtime& runtime, const Tensor& value, const Site& site = {});
RONDO_API Value range(Runtime& runtime, const Tensor& start, const Tensor& limit,
                      const Tensor& delta, const Site& site = {});
RONDO_API Value replica_id(Runtime& runtime, const Site& site = {});
RONDO_API Value group_size(Runtime& runtime, const Site& site = {});
/// Each call, and each replay of one, draws new numbers.
RONDO_API Value random_uniform(Runtime& runtime, Integers shape, double low = 0, double high = 1,
                               DType dtype = DType::f32, std::int64_t seed = 0,
                               const Site& site = {});
RONDO_API Value random_normal(Runtime& runtime, Integers shape, double mean = 0, double scale = 1,
                              DType dtype = DType::f32, std::int64_t seed = 0,
                              const Site& site = {});

// Element by element.
RONDO_API Value identity(const Value& x, const Site& site = {});
RONDO_API Value stop_gradient(const Value& x, const Site& site = {});
RONDO_API Value neg(const Value& x, const Site& site = {});
RONDO_API Value abs(const Value& x, const Site& site = {});
RONDO_API Value relu(const Value& x, const Site& site = {});
RONDO_API Value exp(const Value& x, const Site& site = {});
RONDO_API Value log(const Value& x, const Site& site = {});
RONDO_API Value sqrt(const Value& x, const Site& site = {});
RONDO_API Value sigmoid(const Value& x, const Site& site = {});
RONDO_API Value tanh(const Value& x, const Site& site = {});
RONDO_API Value erf(const Value& x, const Site& site = {});
RONDO_API Value logical_not(const Value& x, const Site& site = {});
RONDO_API Value cast(const Value& x, DType to, const Site& site = {});
RONDO_API Value assert_true(const Value& x, std::string message, const Site& site = {});

RONDO_API Value add(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value sub(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value mul(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value div(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value pow(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value minimum(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value maximum(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value equal(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value less(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value greater(const Operand& a, const Operand& b, const Site& site = {});
RONDO_API Value logical_and(const Value& a, const Value& b, const Site& site = {});
RONDO_API Value logical_or(const Value& a, const Value& b, const Site& site = {});
RONDO_API Value par_add(const Value& a, const Value& b, const Site& site = {});
RONDO_API Value relu_grad(const Value& gradient, const Value& x, const Site& site = {});
RONDO_API Value where(const Value& condition, const Operand& a, const Operand& b,
                      const Site& site = {});

inline Value operator+(const Operand& a, const Operand& b) { return add(a, b, a.site); }
inline Value operator-(const Operand& a, const Operand& b) { return sub(a, b, a.site); }
inline Value operator*(const Operand& a, const Operand& b) { return mul(a, b, a.site); }
inline Value operator/(const Operand& a, const Operand& b) { return div(a, b, a.site); }
inline Value operator-(const Operand& x) { return neg(x.value, x.site); }

// Matrix products.
struct GemmOptions {
  double alpha = 1;
  double beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;
};
RONDO_API Value matmul(const Value& a, const Value& b, const Site& site = {});
RONDO_API Value gemm(const Value& a, const Value& b, const std::optional<Value>& c = {},
                     const GemmOptions& options = {}, const Site& site = {});

// Along axes. No axes means all of them.
RONDO_API Value reduce_sum(const Value& x, Integers axes = {}, bool keepdims = true,
                           const Site& site = {});
RONDO_API Value reduce_mean(const Value& x, Integers axes = {}, bool keepdims = true,
                            const Site& site = {});
RONDO_API Value reduce_max(const Value& x, Integers axes = {}, bool keepdims = true,
                           const Site& site = {});
RONDO_API Value reduce_min(const Value& x, Integers axes = {}, bool keepdims = true,
                           const Site& site = {});
RONDO_API Value arg_max(const Value& x, std::int64_t axis = 0, bool keepdims = true,
                        const Site& site = {});
RONDO_API Value softmax(const Value& x, std::int64_t axis = -1, const Site& site = {});
RONDO_API Value log_softmax(const Value& x, std::int64_t axis = -1, const Site& site = {});
/// Each row's loss.
RONDO_API Value softmax_cross_entropy(const Value& logits, const Value& labels,
                                      const Site& site = {});

// Layout.
RONDO_API Value reshape(const Value& x, Integers shape, const Site& site = {});
/// No `perm` reverses the axes.
RONDO_API Value transpose(const Value& x, Integers perm = {}, const Site& site = {});
RONDO_API Value expand(const Value& x, Integers shape, const Site& site = {});
RONDO_API Value unsqueeze(const Value& x, Integers axes, const Site& site = {});
RONDO_API Value shape_of(const Value& x, const Site& site = {});
RONDO_API Value element_count(const Value& x, const Site& site = {});
RONDO_API Value concat(Values parts, std::int64_t axis = 0, const Site& site = {});
RONDO_API Values split(const Value& x, Integers lengths, std::int64_t axis = 0,
                       const Site& site = {});
RONDO_API Value slice(const Value& x, Integers starts, Integers ends, Integers axes = {},
                      Integers steps = {}, const Site& site = {});
RONDO_API Value gather(const Value& x, const Value& indices, std::int64_t axis = 0,
                       const Site& site = {});
RONDO_API Value shard(const Value& x, std::int64_t axis = 0, const Site& site = {});
RONDO_API Value expand_like(const Value& x, const Value& like, const Site& site = {});
RONDO_API Value reshape_like(const Value& x, const Value& like, const Site& site = {});
RONDO_API Value sum_like(const Value& x, const Value& like, const Site& site = {});

// Variables. These take effect in the order called, and give the value that the variable then has.
// After an update that fails, the variable is `failed_precondition` until it is assigned.
RONDO_API Value read(Runtime& runtime, const Variable& variable, const Site& site = {});
RONDO_API Value assign(const Variable& variable, const Value& x, const Site& site = {});
RONDO_API Value assign_add(const Variable& variable, const Value& x, const Site& site = {});
RONDO_API Value assign_sub(const Variable& variable, const Value& x, const Site& site = {});

// Collectives, among the members of the group that the op runs on.
RONDO_API Value all_reduce(const Value& x, Reduce reduce = Reduce::sum, const Site& site = {});
RONDO_API Value broadcast(const Value& x, std::int64_t root = 0, const Site& site = {});
RONDO_API Value all_gather(const Value& x, const Site& site = {});
RONDO_API Value reduce_scatter(const Value& x, Reduce reduce = Reduce::sum, const Site& site = {});
/// The rows received, and their number from each rank.
RONDO_API Values all_to_all(const Value& x, const std::optional<Value>& lengths = {},
                            const Site& site = {});
RONDO_API Value shift(const Value& x, std::int64_t offset = 1, bool wrap = true,
                      const Site& site = {});
RONDO_API Value barrier(const Value& x, const Site& site = {});
RONDO_API Value send(const Value& x, Device to, std::string key, const Site& site = {});
/// Its site says where it runs.
RONDO_API Value receive(Runtime& runtime, Device from, std::string key, const TensorType& type,
                        const Site& site = {});

}  // namespace rondo
