// Attention and rotary embeddings. Their kernels are held to their decompositions in f64, and those
// to examples that are worked by hand.
#include <algorithm>
#include <cmath>

#include "ops/transformer/support.hpp"
#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

Tensors in_f64(const std::string& op, const Tensors& inputs, const Attributes& attributes = {}) {
  Sketch sketch(Group::of_cpus(1));
  std::vector<ValueRef> operands;
  for (const Tensor& input : inputs) {
    const bool widens = is_float(input.dtype());
    operands.push_back(sketch.constant(
        cpu(0), widens ? tensor_of(DType::f64, input.shape(), numbers_of(input)) : input));
  }
  const ValueRef node = sketch.op(op, operands, attributes);
  std::vector<TensorType> types(inputs.size());
  std::ranges::transform(inputs, types.begin(), &Tensor::type);
  Tensors results(infer_op(op, types, attributes).size());
  for (std::size_t index = 0; index < results.size(); ++index) sketch.output({node.node, index});
  const Outputs outputs = Runtime({.cpus = 1, .threads = 1}).run(sketch.finish()).get();
  for (std::size_t index = 0; index < results.size(); ++index)
    results[index] = outputs[index][0].tensor;
  return results;
}

void check_against_f64(const std::string& op, const Tensors& inputs, const Attributes& attributes,
                       double tolerance = 1e-5) {
  const Tensors exact = in_f64(op, inputs, attributes);
  for_each_target([&] {
    const Tensors results = run_op_results(op, inputs, attributes);
    for (std::size_t index = 0; index < exact.size(); ++index) {
      INFO("result " << index);
      check_elements(results[index], exact[index].shape(), numbers_of(exact[index]),
                     epsilon_of(results[index].dtype()), tolerance);
    }
  });
}

void check_example(const std::string& op, const Tensors& inputs, const Attributes& attributes,
                   const Shape& shape, const Numbers& expected) {
  check_elements(run_op(op, inputs, attributes), shape, expected, 1e-6, 1e-6);
  check_elements(in_f64(op, inputs, attributes)[0], shape, expected, 1e-6, 1e-6);
}

Tensor singles(const Shape& shape, const Numbers& numbers) {
  return tensor_of(DType::f32, shape, numbers);
}

TEST_CASE("attention weighs the values by the softmax of the scores") {
  // The scores are 0 and log 3 for the first head, and twice that for the second.
  const Tensor q = singles({1, 1, 2, 4}, {2, 0, 0, 0, 4, 0, 0, 0});
  const Tensor k = singles({1, 2, 1, 4}, {0, 1, 1, 1, std::log(3.0L), 1, 1, 1});
  const Tensor v = singles({1, 2, 1, 1}, {20, 40});
  const Shape shape{1, 1, 2, 1};
  check_example("Attention", {q, k, v}, {}, shape, {35, 38});
  check_example("Attention", {q, k, v}, {{"scale", 0.0}}, shape, {30, 30});
  check_example("Attention", {q, k, v}, {{"is_causal", true}}, shape, {20, 20});
  check_example("Attention", {q, k, v, singles({2}, {std::log(3.0L), 0})}, {}, shape, {30, 35});
  check_example("Attention", {q, k, v, tensor_of(DType::boolean, {2, 1, 2}, {0, 1, 0, 0})}, {},
                shape, {40, 0});
  check_example("Attention", {q, k, v, tensor_of(DType::i64, {1, 1, 2}, {1, 9})}, {}, shape,
                {40, 40});
}

Tensor some_mask(Random& random, DType dtype, const Shape& scores) {
  const std::int64_t kind = random.integer(0, 2);
  if (kind == 0) {
    return random.tensor(DType::i64, {scores[0], scores[2], 2}, -2,
                         static_cast<double>(scores[3] + 2));
  }
  Shape shape;
  for (std::int64_t axis = random.integer(0, 3); axis < 4; ++axis)
    shape.push_back(random.integer(0, 2) == 0 ? 1 : scores[axis]);
  return random.tensor(kind == 1 ? DType::boolean : dtype, shape);
}

TEST_CASE(
    "attention and its gradient match their decompositions, for any heads, lengths and mask") {
  Random random(4);
  const bool is_cpu = tested_device() == DeviceKind::cpu;
  for (int round = 0; round < 60; ++round) {
    const DType dtype = round % 5 == 0 ? ops::narrow_floats()[round % 2] : DType::f32;
    const DType stored = dtype == DType::f32 ? ops::narrow_floats()[round % 3] : dtype;
    const std::int64_t batch = random.integer(1, 2);
    const std::int64_t key_heads = random.integer(round % 10 == 0 ? 0 : 1, 2);
    const std::int64_t heads = key_heads * random.integer(1, 3);
    const bool is_tall = is_cpu && round % 6 == 1;
    const std::int64_t queries = is_tall ? random.integer(35, 150) : random.integer(1, 4);
    const std::int64_t keys = random.integer(0, round % 3 == 1 ? 600 : 70);
    const std::int64_t depth = round % 4 == 0 ? 64 : random.integer(1, 40);
    Tensors inputs{random.tensor(dtype, {batch, queries, heads, depth}, -2, 2),
                   random.tensor(stored, {batch, keys, key_heads, depth}, -2, 2),
                   random.tensor(stored, {batch, keys, key_heads, random.integer(1, 70)}, -1, 1)};
    if (random.integer(0, 3) != 0)
      inputs.push_back(some_mask(random, dtype, {batch, heads, queries, keys}));
    Attributes attributes{{"is_causal", random.integer(0, 3) == 0}};
    if (round % 7 == 0) attributes.set("softcap", 1.5);
    if (round % 8 == 0) attributes.set("scale", 0.3);
    INFO("round " << round);
    check_against_f64("Attention", inputs, attributes);
    if (dtype != DType::f32) continue;
    attributes.set("by_mask", inputs.size() > 3 && inputs[3].dtype() == dtype);
    const Shape result{batch, queries, heads, inputs[2].shape()[3]};
    inputs.insert(inputs.begin(), random.tensor(dtype, result, -1, 1));
    check_against_f64("AttentionGrad", inputs, attributes, 1e-4);
  }
}

TEST_CASE("attention's gradient sums over many queries in one order, however a mask broadcasts") {
  Random random(6);
  const bool is_cpu = tested_device() == DeviceKind::cpu;
  const Shape scores{2, 4, is_cpu ? 140 : 66, is_cpu ? 257 : 5};
  for (unsigned broadcast = 0; broadcast < 16; broadcast += is_cpu ? 1 : 5) {
    INFO("axes " << broadcast);
    Shape mask = scores;
    for (std::size_t axis = 0; axis < 4; ++axis) {
      if ((broadcast >> axis & 1) != 0) mask[axis] = 1;
    }
    const auto any = [&](const Shape& shape) { return random.tensor(DType::f32, shape, -1, 1); };
    const std::int64_t depth = broadcast % 3;
    // The first bands have 64 rows or more, and the last chunk of keys has just one.
    const Tensors inputs{any({2, scores[2], 4, 2}), any({2, scores[2], 4, depth}),
                         any({2, scores[3], 2, depth}), any({2, scores[3], 2, 2}), any(mask)};
    const Attributes attributes{{"by_mask", true}, {"is_causal", broadcast % 4 == 1}};
    check_against_f64("AttentionGrad", inputs, attributes);
    CHECK(std::ranges::equal(run_op_results("AttentionGrad", inputs, attributes, {.shard_seed = 0}),
                             run_op_results("AttentionGrad", inputs, attributes), same_bits));
  }
}

TEST_CASE("the gradient of a long attention takes far less memory than its scores would") {
  constexpr std::int64_t positions = 4096;
  Random random(7);
  Sketch sketch(Group::of_cpus(1));
  std::vector<ValueRef> inputs;
  Tensors feeds;
  const Integers heads{1, positions, 1, 4};
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  for (const Integers& extents : {heads, heads, heads, Integers{positions}}) {
    inputs.push_back(sketch.op("Input", {}, {{"dtype", dtype}, {"shape", extents}}, cpu(0)));
    feeds.push_back(random.tensor(dtype, Shape(extents), -1, 1));
  }
  const ValueRef result = sketch.op("Attention", inputs, {{"is_causal", true}});
  Runtime runtime({.cpus = 1});
  runtime.run(sketch.finish(sketch.add_gradients({result, inputs})), feeds).get();
  CHECK(Engine::of(runtime).memory().peak_bytes(0) < sizeof(float) * positions * positions / 16);
}

TEST_CASE("attention reads no key outside its ranges, and hides no NaN within them") {
  const Tensor q = singles({1, 1, 1, 1}, {1});
  const Tensor k = singles({1, 4, 1, 1}, {NAN, 1, 1, NAN});
  const Tensor v = singles({1, 4, 1, 1}, {NAN, 2, 4, 8});
  const auto within = [&](long double first, long double end) {
    return run_op("Attention", {q, k, v, tensor_of(DType::i64, {1, 1, 2}, {first, end})});
  };
  check_elements(within(1, 3), q.shape(), {3});
  check_elements(within(1, 4), q.shape(), {NAN});
  check_elements(within(INT64_MAX, INT64_MIN), q.shape(), {0});
}

TEST_CASE("a rotary embedding turns halves or neighbours, and leaves the rest") {
  const Tensors inputs{singles({5}, {1, 2, 3, 4, 5}), singles({2}, {0, -1}), singles({2}, {1, 0})};
  check_example("RotaryEmbedding", inputs, {}, {5}, {-3, -2, 1, -4, 5});
  check_example("RotaryEmbedding", inputs, {{"interleaved", true}}, {5}, {-2, 1, -3, -4, 5});
}

TEST_CASE("a rotary embedding matches its decomposition, however its angles broadcast") {
  Random random(5);
  for (int round = 0; round < 60; ++round) {
    const DType dtype = ops::narrow_floats()[round % 3];
    Shape shape;
    for (std::int64_t left = random.integer(0, 4); left > 0; --left)
      shape.push_back(random.integer(1, 3));
    Shape angles;
    for (std::int64_t axis = random.integer(0, rank_of(shape)); axis < rank_of(shape); ++axis)
      angles.push_back(random.integer(0, 1) == 0 ? 1 : shape[axis]);
    const std::int64_t pairs = random.integer(0, 9);
    angles.push_back(pairs);
    shape.push_back(2 * pairs + random.integer(0, 2));
    INFO(to_string(shape) << " by " << to_string(angles));
    check_against_f64("RotaryEmbedding",
                      {random.tensor(dtype, shape), random.tensor(dtype, angles, -1, 1),
                       random.tensor(dtype, angles, -1, 1)},
                      {{"interleaved", round % 2 == 0}});
  }
}

TEST_CASE("attention and rotary embeddings say what does not fit") {
  const auto check = [](const char* op, const std::vector<TensorType>& inputs,
                        std::string_view words) {
    check_error(status_of([&] { infer_op(op, inputs); }), Code::invalid_argument, {words});
  };
  const TensorType q{DType::f32, {1, 5, 3, 8}};
  const TensorType pairs{DType::f32, {1, 7, 2, 8}};
  const TensorType k{DType::f32, {1, 7, 1, 8}};
  check("Attention", {q, pairs, pairs}, "no multiple of the keys' 2");
  check("Attention", {q, k, pairs}, "[batch, keys, key heads, depth]");
  check("Attention", {q, k, k, {DType::boolean, {7, 5}}}, "does not broadcast");
  check("Attention", {q, k, k, {DType::i64, {5, 7}}}, "[1,5,2]");
  check("Attention", {q, k, k, {DType::i32, {1, 5, 2}}}, "its mask is i32");
  check("AttentionGrad", {k, q, k, k}, "the attention gives f32[1,5,3,8]");
  check("AttentionGrad", {{DType::f16, q.shape}, q, k, k}, "its gradient is f16");
  const TensorType wide{DType::f32, {5}};
  check("RotaryEmbedding", {q, wide, wide}, "at most half");
}

}  // namespace
}  // namespace rondo::test
