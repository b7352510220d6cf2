// What must hold of every built-in op that has a kernel, whatever it is given. The attributes come
// from the op's schema, so a new op is covered as soon as it is registered.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "graph/bodies.hpp"
#include "op/rules.hpp"
#include "support/catch.hpp"
#include "support/image_calls.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

template <class Choices>
auto one_of(Random& random, const Choices& choices) {
  return choices[random.integer(0, std::ssize(choices) - 1)];
}

std::int64_t some_integer(Random& random) {
  using Limits = std::numeric_limits<std::int64_t>;
  constexpr std::array<std::int64_t, 6> extremes{Limits::min(), Limits::min() + 1, -(1LL << 32),
                                                 1LL << 32,     1LL << 62,         Limits::max()};
  return random.integer(0, 5) == 0 ? one_of(random, extremes) : random.integer(-2, 3);
}

double some_number(Random& random) {
  constexpr std::array<double, 7> extremes{NAN, HUGE_VAL, -HUGE_VAL, 1e308, -1e308, 5e-324, 0x1p63};
  return random.integer(0, 3) == 0 ? one_of(random, extremes)
                                   : static_cast<double>(random.integer(-4, 4)) / 2;
}

std::optional<Attribute> some_attribute(Random& random, AttributeKind kind, DType dtype) {
  switch (kind) {
    case AttributeKind::flag:
      return random.integer(0, 1) == 0;
    case AttributeKind::integer:
      return some_integer(random);
    case AttributeKind::number:
      return some_number(random);
    case AttributeKind::dtype:
      return random.integer(0, 1) == 0 ? dtype : one_of(random, all_dtypes);
    case AttributeKind::integers: {
      Integers list(random.integer(0, 1) == 0 ? 1 : random.integer(0, 3));
      for (std::int64_t& entry : list) entry = some_integer(random);
      return list;
    }
    case AttributeKind::tensor:
      return is_float(dtype) ? tensor_of(dtype, {}, {some_number(random)})
                             : random.tensor(dtype, {});
    case AttributeKind::tensors:
      return Tensors(random.integer(0, 2), random.tensor(dtype, random.shape(0, 2)));
    default:
      return std::nullopt;
  }
}

struct Call {
  Tensors inputs;
  Attributes attributes;
};

// Few calls of an op on pictures would fit by chance, so this spoils one attribute of a good one.
std::optional<Call> some_image_call(Random& random, const OpDefinition& op) {
  static const std::vector<ImageCall> all = image_calls();
  std::vector<const ImageCall*> own;
  for (const ImageCall& each : all) {
    if (each.op == op.name) own.push_back(&each);
  }
  if (own.empty() || random.integer(0, 1) == 0) return std::nullopt;
  const ImageCall& good = *one_of(random, own);
  const DType dtype = one_of(random, op.kernels[0].dtypes);
  Call call{.attributes = good.attributes};
  for (const Shape& shape : good.shapes) call.inputs.push_back(random.tensor(dtype, shape));
  const AttributeSchema schema = one_of(random, op.attributes);
  if (const auto value = some_attribute(random, schema.kind, dtype))
    call.attributes.set(schema.name, *value);
  return call;
}

// For the ops whose inputs would hardly ever fit by chance.
Tensors fitting_inputs(Random& random, std::string_view op, DType dtype) {
  const auto any = [&](const Shape& shape) { return random.tensor(dtype, shape); };
  if (op == "ScatterND")
    return {any({3, 2}), random.tensor(DType::i64, {4, 1}, -3, 3), any({4, 2})};
  if (op == "Attention") return {any({1, 3, 2, 4}), any({1, 5, 1, 4}), any({1, 5, 1, 2})};
  if (op == "AttentionGrad")
    return {any({1, 3, 2, 2}), any({1, 3, 2, 4}), any({1, 5, 1, 4}), any({1, 5, 1, 2}), any({5})};
  if (op == "Quantize") return {any({3, 64})};
  if (op != "Dequantize" && op != "QuantizedLinear") return {};
  Tensors inputs{random.tensor(DType::u8, {3, 1, 16}), random.tensor(DType::f16, {3, 1})};
  if (op == "QuantizedLinear") inputs.insert(inputs.begin(), any({2, 32}));
  return inputs;
}

Call some_call(Random& random, const OpDefinition& op) {
  if (std::optional<Call> call = some_image_call(random, op)) return *std::move(call);
  Call call;
  const DType dtype = one_of(random, one_of(random, op.kernels).dtypes);
  const Shape shape = random.integer(0, 1) == 0 ? Shape{3, 3} : random.shape(0, 3);
  const auto most = static_cast<std::int64_t>(std::min(op.max_inputs, op.min_inputs + 2));
  for (auto left = random.integer(static_cast<std::int64_t>(op.min_inputs), most); left > 0;
       --left) {
    if (random.integer(0, 2) != 0) {
      call.inputs.push_back(random.tensor(dtype, shape));
    } else {
      // Fit to be indices, labels or a condition.
      const Shape other = random.integer(0, 1) == 0 ? Shape{3} : random.shape(0, 2);
      call.inputs.push_back(random.tensor(one_of(random, all_dtypes), other, 0, 1));
    }
  }
  if (Tensors inputs = fitting_inputs(random, op.name, dtype);
      !inputs.empty() && random.integer(0, 1) == 0) {
    call.inputs = std::move(inputs);
  }
  for (const AttributeSchema& schema : op.attributes) {
    if ((schema.is_optional || schema.fallback) && random.integer(0, 1) == 0) continue;
    if (const auto value = some_attribute(random, schema.kind, dtype)) {
      call.attributes.set(schema.name, *value);
    }
  }
  return call;
}

// Whether the call had a kernel, and was small enough to run. Throws what the op throws.
bool check_call(Random& random, const OpDefinition& definition, const Call& call) {
  const std::string& op = definition.name;
  std::vector<TensorType> types;
  for (const Tensor& input : call.inputs) types.push_back(input.type());
  const std::vector<TensorType> results = infer_op(op, types, call.attributes);
  const DType dtype = kernel_dtype(definition, types, results);
  if (definition.decomposition && kernel_for(definition, tested_device(), dtype) == nullptr)
    return false;

  for (TensorType& type : types) {
    for (std::size_t axis = 0; axis < type.shape.rank(); ++axis) {
      if (random.integer(0, 1) == 0) type.shape[axis] = unknown_extent;
    }
  }
  std::vector<TensorType> early;
  const Status status = status_of([&] { early = infer_op(op, types, call.attributes); });
  INFO("with unknown extents: " << status.message());
  REQUIRE(early.size() == results.size());
  for (std::size_t index = 0; index < early.size(); ++index) {
    REQUIRE(compatible(early[index].shape, results[index].shape));
  }

  for (const TensorType& result : results) {
    if (result.shape.count() > 100'000) return false;
  }
  const Tensors whole = run_op_results(op, call.inputs, call.attributes, {.shard_seed = 0});
  const OpOptions other{.in_place = true,
                        .shard_seed = static_cast<std::uint64_t>(random.integer(1, 1000))};
  REQUIRE(std::ranges::equal(whole, run_op_results(op, call.inputs, call.attributes, other),
                             same_bits));
  return true;
}

TEST_CASE(
    "any call of an op is refused as the user's mistake, or gives bits that no split changes") {
  const OpRegistry registry = OpRegistry::builtin();
  for (const auto& op : registry.ops()) {
    const bool has_kernel =
        std::ranges::count(op->kernels, tested_device(), &KernelEntry::device) > 0;
    if (!has_kernel || op->variable_access != VariableAccess::none || takes_bodies(*op)) continue;
    Random random(20);
    int ran = 0;
    for (int round = 0; round < 1000; ++round) {
      INFO(op->name << ", round " << round);
      const Call call = some_call(random, *op);
      const Status status = status_of([&] { ran += check_call(random, *op, call) ? 1 : 0; });
      constexpr std::array allowed{Code::ok, Code::invalid_argument, Code::out_of_range,
                                   Code::resource_exhausted, Code::failed_precondition};
      if (std::ranges::count(allowed, status.code()) == 0) FAIL(status.message());
    }
    INFO(op->name);
    CHECK(ran >= 5);
  }
}

}  // namespace
}  // namespace rondo::test
