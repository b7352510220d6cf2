// Each op, with each of its attributes, survives a save and a load, and a copy.
#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "likeness.hpp"
#include "programs.hpp"
#include "rondo/graph_file.hpp"
#include "support/bodies.hpp"
#include "support/float_functions.hpp"
#include "support/image_calls.hpp"

namespace rondo::test {
namespace {

using Integer = std::int64_t;
using Text = std::string;

const Group devices = Group::of_cpus(4);
const Group trio("trio", {cpu(3), cpu(0), cpu(2)});

TensorType floats(const Shape& shape) { return {DType::f32, shape}; }
const TensorType matrix = floats({2, 3});
const TensorType flags{DType::boolean, {2, 3}};
const TensorType indices{DType::i64, {2}};

/// One node on `trio`, whose inputs are fed.
struct Case {
  std::string op;
  std::vector<TensorType> inputs{};
  Attributes attributes{};
};

void add_plain_cases(std::vector<Case>& cases) {
  for (const char* op : {"Identity", "StopGradient", "Neg", "Abs", "Relu", "Size"})
    cases.push_back({op, {matrix}});
  for (const FloatFunction& function : float_functions()) cases.push_back({function.op, {matrix}});
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Equal", "Less",
                         "Greater", "ParAdd", "ReluGrad", "MulGrad", "DivGrad"})
    cases.push_back({op, {matrix, matrix}});
  for (const char* op : {"And", "Or"}) cases.push_back({op, {flags, flags}});
  for (const char* op : {"ReplicaId", "GroupSize"}) cases.push_back({op});
  cases.push_back({"Not", {flags}});
  cases.push_back({"Where", {flags, matrix, matrix}});
  cases.push_back({"Pack", {matrix, floats({4}), floats({})}});
  cases.push_back({"MatMul", {matrix, floats({3, 2})}});
  cases.push_back({"SoftmaxCrossEntropy", {matrix, indices}});
  cases.push_back({"ExpandLike", {floats({3}), matrix}});
  cases.push_back({"SumLike", {matrix, floats({3})}});
  cases.push_back({"ReshapeLike", {matrix, floats({6})}});
}

void add_source_cases(std::vector<Case>& cases) {
  const auto number = Tensor::scalar<std::int16_t>;
  const Attributes::Entry dtype{"dtype", DType::i16};
  cases.push_back({"Constant", {}, {dtype, {"value", number(-7)}, {"shape", Integers{2, 2}}}});
  cases.push_back({"Constant", {}, {dtype, {"values", Tensors{number(1), number(2), number(3)}}}});
  cases.push_back(
      {"Range", {}, {dtype, {"start", number(9)}, {"limit", number(-9)}, {"delta", number(-4)}}});
  const auto add_random = [&](const char* op, const char* first, const char* second) {
    Attributes attributes{{"dtype", DType::bf16}, {"shape", Integers{5}}, {"seed", Integer{-11}}};
    attributes.set(first, -0.1);
    attributes.set(second, 1e3 / 3);
    cases.push_back({op, {}, attributes});
  };
  add_random("RandomUniform", "low", "high");
  add_random("RandomNormal", "mean", "scale");
}

void add_axis_cases(std::vector<Case>& cases) {
  const Attributes::Entry axis{"axis", Integer{1}};
  const Attributes::Entry axes{"axes", Integers{-1}};
  const Attributes::Entry drop{"keepdims", false};
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"})
    cases.push_back({op, {matrix}, {axes, drop}});
  cases.push_back({"ReduceSum", {matrix}, {{"noop_with_empty_axes", true}}});
  cases.push_back({"ArgMax", {flags}, {axis, drop, {"select_last_index", true}}});
  for (const char* op : {"Softmax", "LogSoftmax"})
    cases.push_back({op, {matrix}, {{"axis", Integer{0}}}});
  const Attributes norm{{"axis", Integer{0}}, {"epsilon", 0.1}};
  cases.push_back({"LayerNormalization", {matrix, floats({3}), floats({3})}, norm});
  cases.push_back({"RMSNormalization", {matrix, floats({3})}, norm});
  const TensorType codes{DType::i8, {2, 1, 32}};
  const TensorType scales{DType::f16, {2, 1}};
  const TensorType heads = floats({1, 3, 2, 4});
  cases.push_back({"RangeLike", {matrix}, {axis}});
  cases.push_back({"Linear", {matrix, matrix}});
  cases.push_back({"Quantize", {floats({2, 32})}, {{"bits", Integer{4}}}});
  cases.push_back({"Dequantize", {codes, scales}, {{"to", DType::bf16}}});
  cases.push_back({"QuantizedLinear", {floats({32}), codes, scales}});
  cases.push_back({"RotaryEmbedding", {heads, floats({2}), floats({2})}, {{"interleaved", true}}});
  cases.push_back({"Attention",
                   {heads, heads, heads},
                   {{"is_causal", true}, {"scale", 0.1}, {"softcap", 2.0}}});
  cases.push_back({"AttentionGrad",
                   {heads, heads, heads, heads, floats({1})},
                   {{"is_causal", true}, {"scale", 0.1}, {"softcap", 2.0}, {"by_mask", true}}});
  cases.push_back({"Reshape", {floats({2, 0})}, {{"shape", Integers{0, 5}}, {"allowzero", true}}});
  cases.push_back({"Transpose", {floats({2, 3, 4})}, {{"perm", Integers{1, 2, 0}}}});
  cases.push_back({"Expand", {matrix}, {{"shape", Integers{2, 1, 1}}}});
  cases.push_back({"Unsqueeze", {matrix}, {axes}});
  cases.push_back({"Shape", {floats({2, 3, 4})}, {{"start", Integer{1}}, {"end", Integer{-1}}}});
  cases.push_back({"Concat", {matrix, floats({2, 1})}, {axis}});
  cases.push_back({"Split", {matrix}, {axis, {"split", Integers{1, 2}}}});
  cases.push_back({"SplitLike", {matrix, floats({2, 1}), floats({2, 2})}, {axis}});
  const Attributes slice{{"starts", Integers{2}},
                         {"ends", Integers{std::numeric_limits<Integer>::min()}},
                         axes,
                         {"steps", Integers{-2}}};
  cases.push_back({"Slice", {matrix}, slice});
  cases.push_back({"SliceGrad", {floats({2, 2}), matrix}, slice});
  cases.push_back({"Gather", {matrix, indices}, {axis}});
  cases.push_back({"GatherGrad", {floats({2, 2}), matrix, indices}, {axis}});
  cases.push_back({"Shard", {matrix}, {axis}});
  cases.push_back({"ShardGrad", {floats({2, 1}), matrix}, {axis}});
  const Attributes blocks{axis, {"like_axis", Integer{1}}, {"broadcasts", true}};
  cases.push_back({"ShardBlocks", {matrix, floats({2, 3})}, blocks});
  cases.push_back({"ShardBlocksGrad", {floats({2, 1}), matrix, floats({2, 3})}, blocks});
}

void add_composite_cases(std::vector<Case>& cases) {
  const TensorType bytes{DType::u8, {4}};
  const Attributes::Entry seed{"seed", Integer{5}};
  cases.push_back({"Gelu", {matrix}, {{"approximate", Text("tanh")}}});
  cases.push_back({"FMod", {matrix, matrix}});
  cases.push_back({"Mod", {matrix, matrix}, {{"fmod", true}}});
  cases.push_back({"BitShift", {bytes, bytes}, {{"direction", Text("RIGHT")}}});
  cases.push_back({"Dropout", {matrix}, {{"ratio", 0.3}, {"training_mode", true}, seed}});
  cases.push_back(
      {"RandomUniformLike", {matrix}, {{"dtype", DType::f16}, {"low", 2.0}, {"high", 3.5}, seed}});
  cases.push_back(
      {"RandomNormalLike", {matrix}, {{"dtype", DType::f64}, {"mean", 2.0}, {"scale", 0.5}, seed}});
}

void add_indexing_cases(std::vector<Case>& cases) {
  const Attributes::Entry axis{"axis", Integer{1}};
  const Attributes::Entry batched{"batch_dims", Integer{1}};
  const Attributes::Entry reduction{"reduction", Text("mul")};
  const TensorType places{DType::i64, {2, 1}};
  cases.push_back({"GatherElements", {matrix, places}, {axis}});
  cases.push_back({"NonZero", {flags}});
  cases.push_back({"GatherND", {matrix, places}, {batched}});
  cases.push_back({"ScatterElements", {matrix, places, floats({2, 1})}, {axis, reduction}});
  cases.push_back({"ScatterND", {matrix, places, floats({2})}, {batched, reduction}});
  cases.push_back(
      {"TopK", {matrix}, {{"k", Integers{2}}, axis, {"largest", false}, {"sorted", false}}});
  cases.push_back(
      {"CumSum", {matrix}, {{"axis", Integers{1}}, {"exclusive", true}, {"reverse", true}}});
  cases.push_back({"ReduceProd", {matrix}, {{"axes", Integers{0}}, {"keepdims", false}}});
}

void add_collective_cases(std::vector<Case>& cases) {
  const auto add = [&](const char* op, Attributes attributes) {
    cases.push_back({op, {floats({4, 2})}, attributes});
    attributes.set("group", Group("other order", {cpu(0), cpu(2), cpu(3)}));
    attributes.set("key", Text("007"));
    attributes.set("timeout", 600.5);
    cases.push_back({op, {floats({4, 2})}, attributes});
  };
  add("AllReduce", {{"reduce", Text("max")}, {"algorithm", Text("ring")}});
  add("Broadcast", {{"root", Integer{2}}});
  add("ReduceScatter", {{"reduce", Text("prod")}});
  add("Shift", {{"offset", Integer{-2}}, {"wrap", false}});
  for (const char* op : {"AllGather", "AllToAll", "Barrier"}) add(op, {});
}

void add_state_cases(std::vector<Case>& cases) {
  const Tensors values{Tensor::scalar(1.5F), Tensor::scalar(2.5F), Tensor::scalar(3.5F)};
  const Attributes::Entry variable{"variable",
                                   Variable({"w", trio, DType::f32, {matrix.shape}, values, true})};
  const Attributes::Entry unlocked{"use_locking", false};
  cases.push_back({"Read", {}, {variable}});
  cases.push_back({"Assign", {floats({5})}, {variable, unlocked, {"validate_shape", false}}});
  for (const char* op : {"AssignAdd", "AssignSub"})
    cases.push_back({op, {matrix}, {variable, unlocked}});
  cases.push_back(
      {"AssignSlice", {matrix}, {variable, {"starts", Integers{0}}, {"axes", Integers{-1}}}});
}

void add_control_cases(std::vector<Case>& cases) {
  const auto branch = [](const char* op) {
    return graph_of({{DType::f32, Shape::unranked()}},
                    [&](Sketch& body, const Refs& in) { return Refs{body.op(op, in)}; });
  };
  cases.push_back({"If",
                   {condition_type, matrix},
                   {{"then_branch", branch("Neg")}, {"else_branch", branch("Exp")}}});
  std::vector inputs{iteration_type, condition_type, matrix, matrix};
  const Body step = [](Sketch& body, const Refs& in) {
    return Refs{in[1], body.op("Mul", {in[2], in[3]}), in[0]};
  };
  Attributes attributes{{"body", graph_of(inputs, step)}, {"captured", Integer{1}}};
  cases.push_back({"Loop", inputs, attributes});
  inputs.push_back(matrix);
  attributes.set("backward", graph_of(inputs, [](Sketch& body, const Refs& in) {
                   return Refs{body.op("Mul", {in[3], in[4]})};
                 }));
  cases.push_back({"LoopGrad", inputs, attributes});
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  add_control_cases(cases);
  add_plain_cases(cases);
  add_source_cases(cases);
  add_composite_cases(cases);
  add_indexing_cases(cases);
  add_axis_cases(cases);
  for (const ImageCall& call : image_calls()) {
    Case& added = cases.emplace_back(Case{call.op, {}, call.attributes});
    for (const Shape& shape : call.shapes) added.inputs.push_back(floats(shape));
  }
  add_collective_cases(cases);
  add_state_cases(cases);
  cases.push_back({"Cast", {matrix}, {{"to", DType::f16}}});
  cases.push_back({"Assert", {{DType::boolean, {0}}}, {{"message", Text("$5: \"no\"\n")}}});
  cases.push_back({"Gemm",
                   {floats({3, 2}), matrix, floats({2})},
                   {{"alpha", 0.1}, {"beta", -2.0}, {"transA", true}, {"transB", true}}});
  return cases;
}

Tensor drawn(const TensorType& type, std::mt19937& random) {
  Tensor tensor(type.dtype, type.shape);
  const auto fill = [&]<class T>(std::span<T> elements, const auto& draw) {
    for (T& element : elements) element = static_cast<T>(draw());
  };
  const auto bit = [&] { return random() % 2; };
  if (type.dtype == DType::boolean) {
    fill(tensor.mutable_elements<bool>(), bit);
  } else if (type.dtype == DType::i64) {
    fill(tensor.mutable_elements<Integer>(), bit);
  } else if (type.dtype == DType::i8) {
    fill(tensor.mutable_elements<std::int8_t>(), [&] { return random() % 8; });
  } else if (type.dtype == DType::f16) {
    fill(tensor.mutable_elements<F16>(), [&] { return static_cast<float>(random() % 8); });
  } else if (type.dtype == DType::u8) {
    fill(tensor.mutable_elements<std::uint8_t>(), [&] { return random() % 8; });
  } else {
    fill(tensor.mutable_elements<float>(), [&] { return 0.5 + std::ldexp(random(), -30); });
  }
  return tensor;
}

struct Trial {
  Graph graph;
  /// For each Input, one a member.
  std::vector<Tensors> inputs;
};

std::vector<ValueRef> add_inputs(GraphBuilder& builder, std::span<const TensorType> types) {
  std::vector<ValueRef> inputs;
  for (const TensorType& type : types) {
    const Integers shape(type.shape.begin(), type.shape.end());
    inputs.push_back(
        builder.add({.op = "Input",
                     .attributes = {{"dtype", type.dtype}, {"shape", shape}, {"per_member", true}},
                     .placement = trio}));
  }
  return inputs;
}

Trial finish(GraphBuilder& builder, std::span<const TensorType> types, ValueRef last) {
  const auto exists = [&] { return status_of([&] { builder.output(last); }).ok(); };
  while (exists()) ++last.result;
  Trial trial{std::move(builder).build(), {}};
  std::mt19937 random(1);
  for (const TensorType& type : types)
    trial.inputs.push_back({drawn(type, random), drawn(type, random), drawn(type, random)});
  return trial;
}

Trial trial_of(const Case& given) {
  GraphBuilder builder(devices);
  const ValueRef last = builder.add({.name = "it",
                                     .op = given.op,
                                     .inputs = add_inputs(builder, given.inputs),
                                     .attributes = given.attributes,
                                     .placement = trio});
  return finish(builder, given.inputs, last);
}

Trial send_and_receive() {
  GraphBuilder builder(devices);
  const Attributes::Entry key{"key", Text("null")};
  const Attributes::Entry timeout{"timeout", 1e3};
  builder.add({.op = "Send",
               .inputs = add_inputs(builder, {&matrix, 1}),
               .attributes = {{"to", cpu(1)}, key, timeout, {"capacity", Integer{3}}},
               .placement = cpu(2)});
  const Attributes wanted{
      {"from", cpu(2)}, key, timeout, {"dtype", DType::f32}, {"shape", Integers{-1, 3}}};
  return finish(builder, {&matrix, 1},
                builder.add({.op = "Recv", .attributes = wanted, .placement = cpu(1)}));
}

Trial input_of_any_rank() {
  GraphBuilder builder(devices);
  const Attributes attributes{
      {"dtype", DType::f32}, {"shape", Integers{}}, {"per_member", true}, {"any_rank", true}};
  return finish(builder, {&matrix, 1},
                builder.add({.op = "Input", .attributes = attributes, .placement = trio}));
}

std::vector<Trial> trials_of(const std::string& op) {
  static const std::vector<Case> cases = all_cases();
  if (op == "Input") return {send_and_receive(), input_of_any_rank()};
  if (op == "Send" || op == "Recv") return {send_and_receive()};
  std::vector<Trial> trials;
  for (const Case& given : cases) {
    if (given.op == op) trials.push_back(trial_of(given));
  }
  return trials;
}

bool has_other_than_fallback(const Graph& graph, const OpDefinition& op,
                             const AttributeSchema& schema) {
  for (std::size_t index = 0; index < graph.size(); ++index) {
    const NodeOptions node = graph.node(index);
    const Attribute* value = node.op == op.name ? node.attributes.find(schema.name) : nullptr;
    if (value != nullptr && !(schema.fallback && same_attribute(*value, *schema.fallback)))
      return true;
  }
  return false;
}

Tensors feeds_of(const Trial& trial) {
  Tensors feeds;
  for (const Tensors& input : trial.inputs) feeds.insert(feeds.end(), input.begin(), input.end());
  return feeds;
}

// With no `constants`, the copy is fed as the original is.
Graph copy_of(const Graph& graph, std::span<const Tensors> constants = {}) {
  GraphBuilder builder(devices);
  std::vector<ValueRef> inputs;
  for (const Tensors& values : constants) {
    inputs.push_back(builder.add({.op = "Constant",
                                  .attributes = {{"dtype", values[0].dtype()}, {"values", values}},
                                  .placement = trio}));
  }
  for (const ValueRef& output : builder.add_copy(graph, inputs)) builder.output(output);
  return std::move(builder).build();
}

void check_trial(const Trial& trial) {
  const Outputs wanted = run_fresh(trial.graph, feeds_of(trial));
  REQUIRE(!wanted.empty());
  check_same_outputs(run_fresh(reloaded(trial.graph), feeds_of(trial)), wanted);

  const Graph copy = copy_of(trial.graph);
  check_same_graph(copy, trial.graph);
  check_same_outputs(run_fresh(copy, feeds_of(trial)), wanted);

  // With constants for inputs, the file is a whole program.
  const Graph closed = copy_of(trial.graph, trial.inputs);
  check_same_outputs(run_fresh(closed), wanted);
  Outputs printed;
  for (const NamedOutput& named : run(format_graph(closed)).outputs)
    printed.push_back(named.components);
  check_same_outputs(printed, wanted);
}

TEST_CASE("every op and attribute gives the same graph and results when saved or copied") {
  const OpRegistry registry = OpRegistry::builtin();
  for (const auto& op : registry.ops()) {
    INFO("op " << op->name << "; each op and attribute needs a case in this file");
    const std::vector<Trial> trials = trials_of(op->name);
    CHECK(!trials.empty());
    for (const AttributeSchema& schema : op->attributes) {
      CAPTURE(schema.name);
      CHECK(std::ranges::any_of(trials, [&](const Trial& trial) {
        return has_other_than_fallback(trial.graph, *op, schema);
      }));
    }
    for (const Trial& trial : trials) check_trial(trial);
  }
}

TEST_CASE("a broadcast from root 2 is still from root 2") {
  const Trial trial = trials_of("Broadcast").at(0);
  for (const Graph& graph : {reloaded(trial.graph), copy_of(trial.graph)}) {
    const Outputs outputs = run_fresh(graph, feeds_of(trial));
    REQUIRE(outputs.at(0).size() == 3);
    for (const Component& component : outputs[0])
      CHECK(same_bits(component.tensor, trial.inputs[0][2]));
  }
}

}  // namespace
}  // namespace rondo::test
