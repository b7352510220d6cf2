// Every built-in op on a GPU, against the same op on a CPU.
#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "gpus.hpp"
#include "graph/bodies.hpp"
#include "ops/support.hpp"
#include "support/catch.hpp"
#include "support/float_functions.hpp"
#include "support/graphs.hpp"
#include "support/image_calls.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

struct OpCase {
  std::string op;
  Tensors inputs{};
  Attributes attributes{};
  /// The error allowed in f32 and f64, in epsilons; the 16-bit floats get at most one. With none,
  /// the bits must be the CPU's.
  double epsilons = 0;
  /// For results that are differences: the size below which the error no longer shrinks.
  double scale = 0;
};

std::vector<OpCase> op_cases(DType dtype, std::int64_t rows, std::int64_t columns) {
  Random random(static_cast<std::uint64_t>(rows * columns) + static_cast<std::uint64_t>(dtype));
  const Shape shape{rows, columns};
  const bool is_bool = dtype == DType::boolean;
  // Sums of these do not cancel, and none is a zero divisor.
  const auto positive = [&](const Shape& of) {
    return is_float(dtype) ? random.tensor(dtype, of, 0.25, 1)
                           : random.tensor(dtype, of, 1, is_bool ? 1 : 100);
  };
  const Tensor x = random.tensor(dtype, shape);
  const Tensor y = random.tensor(dtype, shape);
  const Tensor plus = positive(shape);
  const Tensor row = positive({columns});
  const Tensor column = positive({rows, 1});
  const Tensor scalar = positive({});
  const auto last_row = static_cast<double>(rows - 1);
  const Tensor indices = random.tensor(DType::i32, {rows}, -last_row - 1, last_row);
  const Tensor labels = random.tensor(DType::i64, {rows}, 0, static_cast<double>(columns - 1));
  const Tensor even_rows = x.view(0, {(rows + 1) / 2, columns});
  const auto axis = [](std::int64_t index) { return Attributes{{"axis", index}}; };
  const Integers extents{rows, columns};

  std::vector<OpCase> cases{
      {"Constant", {}, {{"dtype", dtype}, {"value", x}}},
      {"Constant", {}, {{"dtype", dtype}, {"value", scalar}, {"shape", extents}}},
      {"RandomUniform", {}, {{"dtype", dtype}, {"shape", extents}, {"low", -2.5}}},
      {"RandomNormal", {}, {{"dtype", dtype}, {"shape", extents}}, 8},
      {"RandomNormalLike", {x}, {{"dtype", dtype}}, 8},
      {"ReplicaId"},
      {"GroupSize"},
      {"Assert", {plus}},
      {"ParAdd", {x, y}},
      {"ReluGrad", {x, y}},
      {"MulGrad", {x, y}},
      {"DivGrad", {x, plus}},
      {"Where", {random.tensor(DType::boolean, {columns}), x, y}},
      {"Softmax", {x}, {}, 32},
      {"Softmax", {x}, axis(0), 32},
      {"LogSoftmax", {x}, {}, 32, 1},
      {"SoftmaxCrossEntropy", {x, labels}, {}, 32, 1},
      {"LayerNormalization", {x, row, row}, {}, 32, 1},
      {"RMSNormalization", {x, row}, {}, 32},
      {"SumLike", {plus, row}, {}, 16},
      {"ArgMax", {x}},
      {"ArgMax", {x}, {{"axis", std::int64_t{1}}, {"select_last_index", true}}},
      {"Reshape", {x}, {{"shape", Integers{-1}}}},
      {"ReshapeLike", {x, y.reshaped({columns, rows})}},
      {"Unsqueeze", {x}, {{"axes", Integers{1}}}},
      {"Expand", {row}, {{"shape", extents}}},
      {"ExpandLike", {column, x}},
      {"Concat", {x, column, y}, axis(1)},
      {"Split", {x}, {{"axis", std::int64_t{1}}, {"split", Integers{1, columns - 1}}}},
      {"SplitLike", {x, even_rows, y.view(0, {rows / 2, columns})}},
      {"Slice",
       {x},
       {{"starts", Integers{-1, 1}}, {"ends", Integers{0, columns}}, {"steps", Integers{-1, 2}}}},
      {"SliceGrad",
       {even_rows, y},
       {{"starts", Integers{0}}, {"ends", Integers{rows}}, {"steps", Integers{2}}}},
      {"ShardGrad", {x, y}},
      {"ShardBlocks", {x, y}},
      {"ShardBlocksGrad", {x, y, y}},
      {"Gather", {x, indices}},
      {"Gather", {x, labels}, axis(1)},
      {"GatherGrad", {x, y, indices}},
      {"Read", {x}},
      {"Assign", {x, y}},
      {"AssignAdd", {x, y}},
      {"AssignSub", {x, y}},
      {"AssignSlice", {x, even_rows}, {{"starts", Integers{rows / 2}}}}};

  for (const char* op : {"Identity", "StopGradient", "Neg", "Abs", "Relu", "Not", "Transpose",
                         "Shape", "Size", "Shard", "Pack"}) {
    cases.push_back({op, {x}});
  }
  for (const FloatFunction& function : float_functions()) {
    // Both together have elements in every function's domain.
    for (const Tensor& input : {x, plus})
      cases.push_back(
          {function.op, {input}, {}, function.gpu_epsilons, function.is_gate ? 1.0 : 0});
  }
  const Tensor places = random.tensor(DType::i64, shape, -last_row - 1, last_row);
  const Tensor tuples = indices.reshaped({rows, 1});
  const Attributes greatest{{"reduction", std::string("max")}};
  cases.insert(cases.end(), {{"FMod", {x, plus}},
                             {"RandomUniformLike", {x}, {{"dtype", dtype}}},
                             {"GatherElements", {x, places}},
                             {"GatherND", {x, tuples}},
                             {"ScatterElements", {x, places, y}},
                             {"ScatterND", {x, tuples, y}, greatest},
                             {"TopK", {x}, {{"k", Integers{(columns + 1) / 2}}}},
                             {"CumSum", {x}, {{"axis", Integers{1}}}},
                             {"ReduceProd", {x}, {{"axes", Integers{0}}}}});
  for (const char* op :
       {"Add", "Sub", "Mul", "Min", "Max", "Equal", "Less", "Greater", "And", "Or"}) {
    cases.push_back({op, {x, y}});
    cases.push_back({op, {row, x}});
  }
  for (const Tensor& divisor : {plus, column, scalar}) cases.push_back({"Div", {x, divisor}});
  cases.push_back({"Pow", {plus, x}, {}, 4});
  for (const DType to : all_dtypes) cases.push_back({"Cast", {x}, {{"to", to}}});
  for (const Integers& axes : {Integers{0}, {1}, {}}) {
    for (const char* op : {"ReduceSum", "ReduceMean"}) {
      cases.push_back({op, {is_float(dtype) ? plus : x}, {{"axes", axes}}, 16});
    }
    for (const char* op : {"ReduceMax", "ReduceMin"}) cases.push_back({op, {x}, {{"axes", axes}}});
  }
  for (const ImageCall& call : image_calls()) {
    if (call.needs_floats && !is_float(dtype)) continue;
    OpCase& added = cases.emplace_back(OpCase{call.op, {}, call.attributes, 16, 1});
    for (const Shape& each : call.shapes) added.inputs.push_back(positive(each));
  }
  if (is_bool) return cases;

  const long double limit = size_of(dtype) < 4 ? 100 : rows * columns;
  cases.push_back({"Range",
                   {},
                   {{"dtype", dtype},
                    {"start", tensor_of(dtype, {}, {0})},
                    {"limit", tensor_of(dtype, {}, {limit})},
                    {"delta", scalar}}});

  constexpr std::int64_t width = 24;
  constexpr double in_a_product = 256;
  cases.push_back({"MatMul", {plus, positive({columns, width})}, {}, in_a_product});
  cases.push_back({"MatMul", {plus, row}, {}, in_a_product});
  cases.push_back({"RangeLike", {x}, axis(1)});
  const Tensor narrow = random.tensor(DType::bf16, {width, columns}, 0.25, 1);
  cases.push_back({"Linear", {plus, narrow, positive({width})}, {}, in_a_product});
  const Tensor codes = random.tensor(DType::i8, {rows, 2, 32}, 1, 7);
  const Tensor scales = tensor_of(DType::f16, {rows, 2}, Numbers(2 * rows, 0.125));
  for (const std::int64_t bits : {4, 8})
    cases.push_back({"Quantize", {random.tensor(dtype, {rows, 64})}, {{"bits", bits}}});
  cases.push_back({"Dequantize", {codes, scales}, {{"to", dtype}}});
  cases.push_back({"QuantizedLinear", {positive({3, 64}), codes, scales}, {}, in_a_product});
  cases.push_back({"RotaryEmbedding", {x, positive({columns / 2}), positive({columns / 2})}});
  cases.push_back(
      {"Attention",
       {positive({1, 3, 2, 8}), positive({1, columns, 1, 8}), positive({1, columns, 1, width})},
       {},
       32});
  cases.push_back({"AttentionGrad",
                   {positive({1, 3, 2, 4}), positive({1, 3, 2, 8}), positive({1, columns, 1, 8}),
                    positive({1, columns, 1, 4}), positive({columns})},
                   {{"by_mask", true}},
                   256,
                   4});
  cases.push_back(
      {"MatMul", {positive({3, 1, 5, columns}), positive({2, columns, 7})}, {}, in_a_product});
  for (const bool turn_left : {false, true}) {
    for (const bool turn_right : {false, true}) {
      const std::int64_t depth = turn_left ? rows : columns;
      cases.push_back(
          {"Gemm",
           {plus, positive(turn_right ? Shape{width, depth} : Shape{depth, width}),
            positive({width})},
           {{"transA", turn_left}, {"transB", turn_right}, {"alpha", 2.0}, {"beta", 3.0}},
           in_a_product});
    }
  }
  return cases;
}

// An op with a decomposition may have no kernel for one kind of device.
ops::DTypes dtypes_served(const OpDefinition& op) {
  ops::DTypes dtypes;
  for (const KernelEntry& entry : op.kernels)
    dtypes.insert(dtypes.end(), entry.dtypes.begin(), entry.dtypes.end());
  std::ranges::sort(dtypes);
  dtypes.erase(std::ranges::unique(dtypes).begin(), dtypes.end());
  return dtypes;
}

// A state op's variable is given the first input, and the op the rest.
Graph graph_of(const OpCase& test, const OpDefinition& op, const OpRegistry& registry,
               const Group& devices, Device device) {
  Sketch sketch(devices, registry);
  std::vector<ValueRef> inputs;
  std::vector<TensorType> types;
  for (const Tensor& input : test.inputs) {
    const Integers extents(input.shape().begin(), input.shape().end());
    inputs.push_back(
        sketch.op("Input", {}, {{"dtype", input.dtype()}, {"shape", extents}}, device));
    types.push_back(input.type());
  }
  if (op.is_stateful()) {
    const Variable variable(
        {.name = "v", .placement = device, .dtype = types[0].dtype, .shapes = {types[0].shape}});
    const ValueRef first = sketch.state("Assign", variable, {inputs[0]});
    inputs.erase(inputs.begin());
    Attributes attributes = test.attributes;
    attributes.set("variable", variable);
    const ValueRef result = sketch.op(test.op, inputs, attributes, device, {first});
    return sketch.finish({result, sketch.state("Read", variable)});
  }
  const Placement placement = op.needs_group ? Placement(Group("one", {device})) : device;
  const ValueRef node = sketch.op(test.op, inputs, test.attributes, placement);
  const std::size_t results = infer_op(test.op, types, test.attributes).size();
  for (std::size_t result = 0; result < results; ++result) sketch.output({node.node, result});
  return sketch.finish();
}

void check_close(const Tensor& actual, const Tensor& expected, const OpCase& test) {
  REQUIRE(to_string(actual.type()) == to_string(expected.type()));
  if (same_bits(actual, expected)) return;
  const DType dtype = actual.dtype();
  const long double relative =
      epsilon_of(dtype) * (size_of(dtype) == 2 ? std::min(test.epsilons, 1.0) : test.epsilons);
  // Below it, the values of f16 are evenly spaced.
  const double least_normal = dtype == DType::f16 ? 0x1p-14 : 0;
  check_elements(actual, expected.shape(), numbers_of(expected), relative,
                 relative * std::max(test.scale, least_normal));
  if (relative == 0) REQUIRE(same_bits_but_for_nans(actual, expected));
}

// Gives the ops that it ran. Unless `every_dtype`, each case is run in just one of its op's.
std::set<std::string> check_op_table(std::int64_t rows, std::int64_t columns, bool every_dtype) {
  const OpRegistry registry = OpRegistry::builtin();
  const Group devices("all", {cpu(0), gpu(0)});
  std::set<std::string> ran;
  for (const DType dtype : all_dtypes) {
    Runtime runtime = gpu_runtime({.devices = devices});
    const std::vector<OpCase> cases = op_cases(dtype, rows, columns);
    for (std::size_t index = 0; index < cases.size(); ++index) {
      const OpCase& test = cases[index];
      const OpDefinition& op = *registry.find(test.op);
      const ops::DTypes served = dtypes_served(op);
      if (std::ranges::count(served, dtype) == 0) continue;
      if (!every_dtype && served[index % served.size()] != dtype) continue;
      INFO("case " << index << ", " << test.op << " of " << name_of(dtype) << " at " << rows
                   << " by " << columns);
      const auto run = [&](const Graph& graph) {
        return runtime.run(graph, test.inputs, {.step = 7}).get();
      };
      const Outputs expected = run(graph_of(test, op, registry, devices, cpu(0)));
      const Graph graph = graph_of(test, op, registry, devices, gpu(0));
      const Outputs first = run(graph);
      const Outputs second = run(graph);
      for (std::size_t result = 0; result < expected.size(); ++result) {
        REQUIRE(first[result][0].device == gpu(0));
        check_close(first[result][0].tensor, expected[result][0].tensor, test);
        REQUIRE(same_bits(second[result][0].tensor, first[result][0].tensor));
      }
      ran.insert(test.op);
    }
  }
  return ran;
}

TEST_CASE("every op gives on a GPU what it gives on a CPU, and the same bits again") {
  check_op_table(1, 1, true);
  check_op_table(3, 5, true);
  check_op_table(16, 64, true);
  const std::set<std::string> ran = check_op_table(67, 131, true);
  const OpRegistry registry = OpRegistry::builtin();
  for (const auto& op : registry.ops()) {
    INFO(op->name);
    // tests/control has the ops with bodies.
    CHECK(ran.contains(op->name) == (!op->kernels.empty() && !takes_bodies(*op)));
  }
}

TEST_CASE("every op gives on a GPU what it gives on a CPU, for millions of elements",
          "[large][long]") {
  check_op_table(1031, 2056, has_real_cards());
}

}  // namespace
}  // namespace rondo::test
