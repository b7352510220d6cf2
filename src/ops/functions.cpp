// The eager functions that no schema gives.

#include "core/collective.hpp"
#include "core/fail.hpp"
#include "rondo/ops.hpp"

namespace rondo {
namespace {

Attributes reducing(Reduce reduce) {
  check_enum(reduce, reduce_names.size(), "Reduce");
  return {{"reduce", std::string(reduce_names[static_cast<std::size_t>(reduce)])}};
}

}  // namespace

Value constant(Runtime& runtime, const Tensor& value, const Site& site) {
  return detail::first_result(runtime, "Constant", {}, {{"dtype", value.dtype()}, {"value", value}},
                              site);
}

Value range(Runtime& runtime, const Tensor& start, const Tensor& limit, const Tensor& delta,
            const Site& site) {
  return detail::first_result(
      runtime, "Range", {},
      {{"dtype", start.dtype()}, {"start", start}, {"limit", limit}, {"delta", delta}}, site);
}

Value random_uniform(Runtime& runtime, Integers shape, double low, double high, DType dtype,
                     std::int64_t seed, const Site& site) {
  return detail::first_result(
      runtime, "RandomUniform", {},
      {{"shape", std::move(shape)}, {"low", low}, {"high", high}, {"dtype", dtype}, {"seed", seed}},
      site);
}

Value random_normal(Runtime& runtime, Integers shape, double mean, double scale, DType dtype,
                    std::int64_t seed, const Site& site) {
  return detail::first_result(runtime, "RandomNormal", {},
                              {{"shape", std::move(shape)},
                               {"mean", mean},
                               {"scale", scale},
                               {"dtype", dtype},
                               {"seed", seed}},
                              site);
}

Value gemm(const Value& a, const Value& b, const std::optional<Value>& c,
           const GemmOptions& options, const Site& site) {
  return detail::first_result("Gemm", c ? Values{a, b, *c} : Values{a, b},
                              {{"alpha", options.alpha},
                               {"beta", options.beta},
                               {"transA", options.transpose_a},
                               {"transB", options.transpose_b}},
                              site);
}

Value softmax_cross_entropy(const Value& logits, const Value& labels, const Site& site) {
  return detail::first_result("SoftmaxCrossEntropy", {logits, labels}, {}, site);
}

Value concat(Values parts, std::int64_t axis, const Site& site) {
  return detail::first_result("Concat", std::move(parts), {{"axis", axis}}, site);
}

Value assign(const Variable& variable, const Value& x, const Site& site) {
  Attributes attributes{{"variable", variable}};
  if (variable.options().is_reshapable) attributes.set("validate_shape", false);
  return detail::first_result("Assign", {x}, std::move(attributes), site);
}

Value all_reduce(const Value& x, Reduce reduce, const Site& site) {
  return detail::first_result("AllReduce", {x}, reducing(reduce), site);
}

Value reduce_scatter(const Value& x, Reduce reduce, const Site& site) {
  return detail::first_result("ReduceScatter", {x}, reducing(reduce), site);
}

Value receive(Runtime& runtime, Device from, std::string key, const TensorType& type,
              const Site& site) {
  return detail::first_result(runtime, "Recv", {},
                              {{"from", from},
                               {"key", std::move(key)},
                               {"dtype", type.dtype},
                               {"shape", Integers(type.shape.begin(), type.shape.end())}},
                              site);
}

}  // namespace rondo
