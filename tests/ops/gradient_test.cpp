// Each op's gradient rule, against finite differences, and at the points where those say nothing.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "support/bodies.hpp"
#include "support/catch.hpp"
#include "support/finite_differences.hpp"
#include "support/float_functions.hpp"
#include "support/image_calls.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

using Integer = std::int64_t;
using Text = std::string;

const Group devices = Group::of_cpus(7);
const Group trio("trio", {cpu(3), cpu(0), cpu(2)});

const std::map<std::string, std::vector<std::string>> ops_without_a_rule{
    {"it has no input",
     {"Constant", "GroupSize", "Input", "RandomNormal", "RandomUniform", "Range", "Read", "Recv",
      "ReplicaId"}},
    {"it reads only a shape", {"RandomNormalLike", "RandomUniformLike", "RangeLike"}},
    {"quantized weights are not trained", {"Dequantize", "Quantize"}},
    {"a Loop has no second derivative", {"LoopGrad"}},
    {"it gives no float",
     {"And", "ArgMax", "Assert", "BitShift", "Equal", "Greater", "Less", "NonZero", "Not", "Or",
      "Shape", "Size"}}};

Group first_devices(std::size_t count) {
  return {"some", {devices.devices().begin(), devices.devices().begin() + static_cast<int>(count)}};
}

Refs results_of(const Sketch& sketch, ValueRef result) {
  Refs results;
  for (; status_of([&] { (void)sketch.types(result); }).ok(); ++result.result) {
    results.push_back(result);
  }
  return results;
}

Argument integers(const Shape& shape, const Numbers& numbers, DType dtype = DType::i64) {
  return {cpu(1), {tensor_of(dtype, shape, numbers)}};
}

// Checks rows, and notes their ops.
class Table {
 public:
  void row(const std::string& op, const std::vector<Argument>& arguments, const Body& body,
           Derivatives derivatives = Derivatives::first_and_second) {
    INFO(op << ", row " << rows_[op]++);
    check_gradients(runtime_, arguments, body, OpRegistry::builtin(), derivatives);
  }
  void row(const std::string& op, const std::vector<Argument>& arguments,
           const Attributes& attributes = {}, const std::optional<Placement>& placement = {}) {
    row(op, arguments, Body([&](Sketch& sketch, const Refs& inputs) {
          return results_of(sketch, sketch.op(op, inputs, attributes, placement));
        }));
  }
  // With floats of these shapes on one device.
  void shapes(const std::string& op, const std::vector<Shape>& shapes,
              const Attributes& attributes = {}) {
    std::vector<Argument> arguments;
    arguments.reserve(shapes.size());
    for (const Shape& shape : shapes) arguments.push_back(any(shape));
    row(op, arguments, attributes);
  }

  Argument any(const Shape& shape) { return values_.any(cpu(1), {shape}); }
  Argument positive(const Shape& shape) { return values_.positive(cpu(1), {shape}); }
  Argument on(const Group& group, const std::vector<Shape>& shapes) {
    return values_.any(group, shapes);
  }

  [[nodiscard]] bool has_row(const std::string& op) const { return rows_.contains(op); }

 private:
  Runtime runtime_{{.devices = devices, .threads = 1}};
  Arguments values_;
  std::map<std::string, int> rows_;
};

const Shape scalar_shape{};
const Shape matrix_shape{2, 3};

// A function may jump at a whole number or a half, where differences say nothing.
Argument where_smooth(const FloatFunction& function, Argument argument) {
  Tensor& values = argument.components[0];
  Numbers numbers = numbers_of(values);
  for (long double& number : numbers)
    number =
        function.within_domain(2 * number == std::trunc(2 * number) ? 0.875L * number : number);
  values = tensor_of(values.dtype(), values.shape(), numbers);
  return argument;
}

void elementwise_rows(Table& table) {
  for (const char* op : {"Identity", "Neg", "Abs", "Relu"}) {
    for (const Shape& shape : {matrix_shape, scalar_shape}) table.shapes(op, {shape});
  }
  for (const FloatFunction& function : float_functions()) {
    for (const Shape& shape : {matrix_shape, scalar_shape}) {
      table.row(function.op, {where_smooth(function, table.any(shape))});
    }
  }
  // The other dtypes come to this one, and from it, in every row.
  table.shapes("Cast", {matrix_shape}, {{"to", DType::f64}});

  const std::vector<std::vector<Shape>> pairs{{matrix_shape, matrix_shape},
                                              {matrix_shape, scalar_shape},
                                              {{3}, matrix_shape},
                                              {{2, 1, 2}, {3, 1}},
                                              {{0, 2}, {1, 2}}};
  for (const auto& pair : pairs) {
    for (const char* op : {"Add", "Sub", "Mul", "Div", "Min", "Max", "MulGrad", "DivGrad"})
      table.shapes(op, pair);
    table.row("Pow", {table.positive(pair[0]), table.any(pair[1])});
  }
  for (const char* op : {"ParAdd", "ReluGrad"}) table.shapes(op, {matrix_shape, matrix_shape});
  const Argument condition = integers({2, 1}, {1, 0}, DType::boolean);
  table.row("Where", {condition, table.any(matrix_shape), table.any({3})});
  table.row("Where", {condition, table.any(scalar_shape), table.any({2, 1, 1})});
}

void composite_rows(Table& table) {
  for (const char* form : {"none", "tanh"})
    table.shapes("Gelu", {matrix_shape}, {{"approximate", Text(form)}});
  // No quotient is whole.
  const std::vector<Argument> operands{
      {cpu(1), {tensor_of(DType::f64, {3, 1}, {1.75, -1.25, 0.25})}},
      {cpu(1), {tensor_of(DType::f64, {2}, {0.75, -0.375})}}};
  table.row("FMod", operands);
  for (const bool fmod : {false, true}) table.row("Mod", operands, {{"fmod", fmod}});
  for (const bool trains : {false, true}) {
    // The name picks the mask, which must be the same in each graph.
    table.row("Dropout", {table.any({3, 4})}, Body([trains](Sketch& sketch, const Refs& inputs) {
                const Attributes attributes{{"ratio", 0.3}, {"training_mode", trains}};
                return Refs{sketch.add(
                    {.name = "drop", .op = "Dropout", .inputs = inputs, .attributes = attributes})};
              }));
  }
}

void indexing_rows(Table& table) {
  const Attributes::Entry last{"axis", Integer{-1}};
  const Argument repeating = integers({2, 3}, {2, 0, -1, 1, 1, 1});
  // As constants, since a tuple of unknown length leaves the result's rank unknown.
  const auto by_tuples = [&](const std::string& op, const std::vector<Argument>& arguments,
                             const Attributes& attributes) {
    table.row(op, arguments, Body([=](Sketch& sketch, Refs inputs) {
                const Tensor tuples = tensor_of(DType::i64, {3, 1}, {1, -2, 0});
                inputs.insert(inputs.begin() + 1, sketch.constant(cpu(1), tuples));
                return Refs{sketch.op(op, inputs, attributes)};
              }));
  };
  table.row("GatherElements", {table.any({3, 3}), repeating}, {last});
  by_tuples("GatherND", {table.any({3, 2})}, {});
  by_tuples("GatherND", {table.any({3, 2, 2})}, {{"batch_dims", Integer{1}}});
  for (const char* name : {"none", "add", "mul", "min", "max"}) {
    const Attributes::Entry reduction{"reduction", Text(name)};
    table.row("ScatterElements", {table.any({3, 3}), repeating, table.any(matrix_shape)},
              {last, reduction});
    by_tuples("ScatterND", {table.any({3, 2}), table.any({3, 2})}, {reduction});
  }
  table.shapes("TopK", {{2, 4}}, {{"k", Integers{2}}});
  table.shapes("TopK", {{3, 2}}, {{"k", Integers{1}}, {"axis", Integer{0}}, {"largest", false}});
  for (const bool exclusive : {false, true})
    table.shapes("CumSum", {{2, 3}}, {{"axis", Integers{1}}, {"exclusive", exclusive}});
  table.row("CumSum", {table.any({3, 2}), integers(scalar_shape, {0})}, {{"reverse", true}});
  table.shapes("ReduceProd", {{2, 2}});
  table.shapes("ReduceProd", {{2, 3}}, {{"axes", Integers{-1}}, {"keepdims", false}});
}

void image_rows(Table& table) {
  for (const ImageCall& call : image_calls()) {
    std::vector<Argument> arguments;
    arguments.reserve(call.shapes.size());
    for (const Shape& shape : call.shapes) arguments.push_back(table.positive(shape));
    table.row(call.op, arguments, call.attributes);
  }
}

void matrix_rows(Table& table) {
  const std::vector<std::vector<Shape>> pairs{
      {matrix_shape, {3, 4}}, {{3}, {3}},          {{3}, {3, 2}},
      {matrix_shape, {3}},    {{2, 2, 3}, {3, 2}}, {matrix_shape, {2, 3, 1}},
      {{3}, {2, 3, 2}},       {{2, 2, 3}, {3}},    {{2, 1, 1, 2}, {3, 2, 2}},
      {{2, 0}, {0, 3}},       {{0, 2, 3}, {3, 2}}, {{2, 2, 0}, {0, 2}}};
  for (const auto& pair : pairs) table.shapes("MatMul", pair);
  for (const bool left : {false, true}) {
    for (const bool right : {false, true}) {
      table.shapes("Gemm",
                   {left ? Shape{3, 2} : matrix_shape, right ? Shape{4, 3} : Shape{3, 4}, {2, 1}},
                   {{"transA", left}, {"transB", right}, {"alpha", 0.75}, {"beta", -1.5}});
    }
  }
  table.shapes("Gemm", {matrix_shape, {3, 2}});
  table.shapes("Gemm", {{0, 3}, {3, 2}, {2}});
  table.shapes("Gemm", {matrix_shape, {3, 2}, {2}}, {{"beta", 0.0}});
}

void axis_rows(Table& table) {
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}) {
    for (const Integers& axes : {Integers{}, Integers{1}, Integers{-1, 0}}) {
      for (const bool keeps : {true, false}) {
        table.shapes(op, {{2, 3, 2}}, {{"axes", axes}, {"keepdims", keeps}});
      }
    }
    table.shapes(op, {scalar_shape});
    table.shapes(op, {{0, 2}}, {{"axes", Integers{1}}});
  }
  table.shapes("ReduceSum", {matrix_shape}, {{"noop_with_empty_axes", true}});
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    for (const Integer axis : {0, -2, -1}) table.shapes(op, {{2, 3, 2}}, {{"axis", axis}});
  }
  table.shapes("LayerNormalization", {{2, 5}, {5}, {5}});
  table.shapes("LayerNormalization", {{2, 3, 2}, {3, 1}}, {{"axis", Integer{1}}, {"epsilon", 0.5}});
  table.shapes("RMSNormalization", {{2, 5}, {5}});
  table.shapes("Linear", {{2, 1, 3}, {4, 3}, {4}});
  table.row("QuantizedLinear", {table.any({32})}, Body([](Sketch& sketch, const Refs& inputs) {
              const Tensor codes = tensor_of(DType::u8, {1, 1, 16}, Numbers(16, 0x5c));
              const Tensor scales = tensor_of(DType::f16, {1, 1}, {0.25});
              return Refs{sketch.op("QuantizedLinear", {inputs[0], sketch.constant(cpu(1), codes),
                                                        sketch.constant(cpu(1), scales)})};
            }));
  table.shapes("RotaryEmbedding", {{2, 5}, {2}, {2}});
  table.shapes("RotaryEmbedding", {{2, 4}, {2, 2}, {2, 2}}, {{"interleaved", true}});
  table.shapes("Attention", {{1, 2, 2, 2}, {1, 3, 1, 2}, {1, 3, 1, 1}, {2, 3}},
               {{"is_causal", true}, {"softcap", 2.0}});
  table.row("Attention", {table.any({1, 2, 1, 2}), table.any({1, 3, 1, 2}), table.any({1, 3, 1, 2}),
                          integers({1, 2, 2}, {1, 3, 2, 2})});
  table.shapes("AttentionGrad", {{1, 2, 1, 1}, {1, 2, 1, 1}, {1, 2, 1, 1}, {1, 2, 1, 1}, {2}},
               {{"by_mask", true}});
  table.row("SoftmaxCrossEntropy", {table.any({3, 4}), integers({3}, {2, 0, 3}, DType::u8)});
}

void layout_rows(Table& table) {
  table.shapes("Reshape", {matrix_shape}, {{"shape", Integers{3, -1}}});
  table.shapes("Unsqueeze", {matrix_shape}, {{"axes", Integers{-1, 1}}});
  table.shapes("Transpose", {{2, 3, 2}});
  table.shapes("Transpose", {{2, 3, 2}}, {{"perm", Integers{1, 2, 0}}});
  table.shapes("Expand", {{3, 1}}, {{"shape", Integers{2, 1, 2}}});
  table.shapes("ExpandLike", {{3, 1}, {2, 3, 2}});
  table.shapes("SumLike", {{2, 3, 2}, {3, 1}});
  table.shapes("ReshapeLike", {matrix_shape, {6, 1}});
  table.shapes("Concat", {matrix_shape}, {{"axis", Integer{0}}});
  table.shapes("Concat", {matrix_shape, {2, 0}, {2, 1}}, {{"axis", Integer{-1}}});
}

void selection_rows(Table& table) {
  const Attributes last{{"axis", Integer{-1}}};
  table.shapes("Split", {matrix_shape}, {{"axis", Integer{1}}, {"split", Integers{2, 0, 1}}});
  table.shapes("SplitLike", {matrix_shape, {2, 1}, {2, 2}}, last);
  const Attributes cuts{{"starts", Integers{-1, 1}},
                        {"ends", Integers{-100, 100}},
                        {"axes", Integers{1, 0}},
                        {"steps", Integers{-2, 1}}};
  table.shapes("Slice", {{3, 4}}, cuts);
  table.shapes("Slice", {matrix_shape}, {{"starts", Integers{1}}, {"ends", Integers{1}}});
  table.shapes("SliceGrad", {{2, 2}, {3, 4}}, cuts);
  const Argument repeating = integers({2, 2}, {2, 0, -1, 2}, DType::i32);
  table.row("Gather", {table.any({3, 2}), repeating});
  table.row("Gather", {table.any({2, 3, 2}), repeating}, {{"axis", Integer{1}}});
  table.row("Gather", {table.any(matrix_shape), integers(scalar_shape, {1})}, last);
  table.row("GatherGrad", {table.any({2, 2, 2}), table.any(matrix_shape), repeating}, last);
  table.row("Shard", {table.any({2, 2})}, {}, trio);
  table.row("Shard", {table.on(trio, {{2, 4}})}, last);
  table.row("ShardGrad", {table.on(trio, {{2, 2}, {2, 1}, {2, 1}}), table.any({2, 4})}, last);
  table.row("ShardBlocks", {table.on(trio, {{2, 4}}), table.any({2})}, last);
  table.row("ShardBlocksGrad",
            {table.on(trio, {{2, 2}, {2, 2}, {2, 0}}), table.any({2, 4}), table.any({2})}, last);
  table.row("Pack", {table.any(matrix_shape), table.on(trio, {{2}}), table.any({1, 2})}, {}, trio);
}

// Each starts from the same value in every run.
void state_rows(Table& table) {
  for (const std::string op : {"Assign", "AssignAdd", "AssignSub", "AssignSlice"}) {
    table.row(op, {table.any({2})}, Body([op](Sketch& sketch, const Refs& inputs) {
                const DType dtype = sketch.types(inputs[0])[0].dtype;
                const Variable variable({"v", trio, dtype, {Shape{2}}, {}});
                sketch.state("Assign", variable,
                             {sketch.constant(trio, tensor_of(dtype, {2}, {1, 2}))});
                Attributes attributes{{"variable", variable}};
                if (op == "AssignSlice") attributes.set("starts", Integers{0});
                return Refs{sketch.op(op, inputs, attributes)};
              }));
  }
}

void reducing_collective_rows(Table& table) {
  for (const char* reduce : {"sum", "mean", "prod", "min", "max"}) {
    const Attributes attributes{{"reduce", Text(reduce)}};
    for (const Group& group : {trio, first_devices(1)}) {
      table.row("AllReduce", {table.on(group, {{2}})}, attributes);
      table.row("ReduceScatter", {table.on(group, {{4, 1}})}, attributes);
    }
    table.row("ReduceScatter", {table.on(trio, {{2}})}, attributes);
  }
  table.row("AllReduce", {table.on(trio, {{4}})},
            {{"algorithm", Text("ring")}, {"timeout", 600.0}});
  table.row("AllReduce", {table.any({2})}, {}, trio);
  // The product of the others is built from the bits of their number, and must be right at zero.
  for (std::size_t ranks = 2; ranks <= devices.size(); ++ranks) {
    Argument factors = table.on(first_devices(ranks), {{2}});
    factors.components[1] = tensor_of(DType::f64, {2}, {0, 1.25});
    table.row("AllReduce", {factors}, {{"reduce", Text("prod")}});
  }
}

void moving_collective_rows(Table& table) {
  const std::vector<Shape> ragged{{1, 2}, {0, 2}, {4, 2}};
  for (const Integer root : {0, 2})
    table.row("Broadcast", {table.on(trio, {{2}})}, {{"root", root}});
  for (const char* op : {"AllGather", "AllToAll", "Barrier"}) {
    table.row(op, {table.on(trio, {{2, 2}})});
    table.row(op, {table.on(trio, ragged)});
    table.row(op, {table.on(trio, {{2}, {1}, {1}})});
    table.row(op, {table.on(first_devices(1), {{2}})});
  }
  const auto lengths = [](const Numbers& numbers) { return tensor_of(DType::i64, {3}, numbers); };
  table.row("AllToAll", {table.on(trio, ragged),
                         {trio, {lengths({0, 1, 0}), lengths({0, 0, 0}), lengths({1, 3, 0})}}});
  for (const Integer offset :
       {Integer{1}, Integer{-1}, Integer{0}, Integer{5}, std::numeric_limits<Integer>::min()}) {
    for (const bool wraps : {true, false}) {
      table.row("Shift", {table.on(trio, {{2}})}, {{"offset", offset}, {"wrap", wraps}});
    }
  }
  table.row("Barrier", {table.on(trio, {{2}})}, {{"group", trio}, {"key", Text("k")}});
  table.row("Send", {table.any({2})}, Body([](Sketch& sketch, const Refs& inputs) {
              const Attributes::Entry key{"key", Text("k")};
              const ValueRef sent = sketch.op("Send", inputs, {{"to", cpu(0)}, key});
              const DType dtype = sketch.types(sent)[0].dtype;
              sketch.op("Recv", {},
                        {{"from", cpu(1)}, key, {"dtype", dtype}, {"shape", Integers{2}}}, cpu(0));
              return Refs{sent};
            }));
}

// The first carried value grows, the second is replaced by a row, and the last input is captured.
Refs recurrence(Sketch& sketch, const Refs& inputs, Integer trips) {
  std::vector<TensorType> types = types_of(sketch, inputs);
  types[0].shape = {unknown_extent};
  types.insert(types.begin(), {iteration_type, condition_type});
  const Graph step = graph_of(types, [](Sketch& body, const Refs& in) {
    const ValueRef row = body.op("Tanh", {body.op("Mul", {body.op("ReduceMean", {in[2]}), in[4]})});
    const ValueRef longer = body.op("Concat", {in[2], in[3]}, {{"axis", Integer{0}}});
    return Refs{in[1], longer, row, body.op("Mul", {row, in[3]})};
  });
  return add_loop(sketch, trips, inputs, step, 1);
}

void control_rows(Table& table) {
  const Body product = [](Sketch& body, const Refs& in) { return Refs{body.op("Mul", in), in[0]}; };
  const Body other = [](Sketch& body, const Refs& in) {
    const ValueRef row = body.op("Unsqueeze", {in[1]}, {{"axes", Integers{0}}});
    return Refs{body.op("Tanh", {row}), body.op("Sin", {row})};
  };
  const Argument conditions{trio,
                            {Tensor::scalar(true), Tensor::scalar(false), Tensor::scalar(true)}};
  table.row("If", {conditions, table.on(trio, {{2, 3}}), table.any({3})},
            Body([&](Sketch& sketch, const Refs& in) {
              return add_if(sketch, in[0], {in[1], in[2]}, product, other);
            }));
  for (const Integer trips : {1, 3}) {
    table.row("Loop", {table.any({1}), table.any({2}), table.any({2})},
              Body([&](Sketch& sketch, const Refs& in) { return recurrence(sketch, in, trips); }),
              Derivatives::first);
  }
}

TEST_CASE("every op's gradient matches finite differences, or there is a reason that it has none") {
  Table table;
  for (const auto rows : {elementwise_rows, control_rows, composite_rows, indexing_rows,
                          matrix_rows, image_rows, axis_rows, layout_rows, selection_rows,
                          state_rows, reducing_collective_rows, moving_collective_rows}) {
    rows(table);
  }
  std::set<std::string> excused;
  for (const auto& [reason, ops] : ops_without_a_rule) excused.insert(ops.begin(), ops.end());
  const OpRegistry registry = OpRegistry::builtin();
  for (const auto& op : registry.ops()) {
    INFO(op->name << " needs a rule and a row in this file, or a reason");
    const bool decomposes_floats = op->decomposition && op->name != "BitShift";
    const bool has_gradient = op->gradient || (decomposes_floats && !op->stops_gradient);
    CHECK(has_gradient != excused.contains(op->name));
    // StopGradient differs from finite differences by design.
    CHECK(table.has_row(op->name) == (has_gradient && op->name != "StopGradient"));
  }
}

// The elements of the gradient by each input in turn, member after member.
Numbers gradients_at(const std::string& op, const std::vector<std::vector<Numbers>>& inputs,
                     const Attributes& attributes = {}) {
  const Group group = first_devices(inputs[0].size());
  Sketch sketch(group);
  Refs by;
  for (const auto& members : inputs) {
    Tensors values;
    for (const Numbers& own : members)
      values.push_back(tensor_of(DType::f32, {std::ssize(own)}, own));
    by.push_back(sketch.constants(group, values));
  }
  const Graph graph = sketch.finish(sketch.add_gradients({sketch.op(op, by, attributes), by}));
  Runtime runtime({.devices = group, .threads = 1});
  Numbers all;
  for (const auto& gradient : runtime.run(graph).get()) {
    for (const Component& part : gradient)
      std::ranges::copy(numbers_of(part.tensor), std::back_inserter(all));
  }
  return all;
}

TEST_CASE("at a kink the gradient is zero, and those that tie share equally") {
  CHECK(gradients_at("Relu", {{{-1, 0, 1}}}) == Numbers{0, 0, 1});
  CHECK(gradients_at("Abs", {{{-1, 0, 1}}}) == Numbers{-1, 0, 1});
  CHECK(gradients_at("Max", {{{1, 2, 3}}, {{3, 2, 1}}}) == Numbers{0, 0.5, 1, 1, 0.5, 0});
  CHECK(gradients_at("Min", {{{1, 2, 3}}, {{3, 2, 1}}}) == Numbers{1, 0.5, 0, 0, 0.5, 1});
  CHECK(gradients_at("ReduceMax", {{{3, 1, 3}}}) == Numbers{0.5, 0, 0.5});
  CHECK(gradients_at("AllReduce", {{{2}, {5}, {2}}}, {{"reduce", Text("min")}}) ==
        Numbers{1.5, 0, 1.5});
}

TEST_CASE("a power has a gradient where its base is zero or negative") {
  const Numbers gradients = gradients_at("Pow", {{{0, 0, 0, -3}}, {{0, 1, 2, 2}}});
  check_elements(tensor_of(DType::f32, {8}, gradients), {8}, {0, 1, 0, -6, 0, 0, 0, NAN});
}

TEST_CASE("a product has a gradient where its factors are zero") {
  CHECK(gradients_at("ReduceProd", {{{2, 0, 3}}}) == Numbers{0, 6, 0});
  CHECK(gradients_at("ReduceProd", {{{0, 5, 0}}}) == Numbers{0, 0, 0});
}

TEST_CASE("StopGradient gives its input, and a gradient of zero") {
  const Tensor x = tensor_of(DType::f32, {2}, {3, -4});
  CHECK(same_bits(run_op("StopGradient", {x}), x));
  CHECK(gradients_at("StopGradient", {{{3, -4}}}) == Numbers{0, 0});
}

TEST_CASE("the gradient of a mean of more elements than f16 can count is not zero") {
  constexpr Integer count = 1 << 17;
  Sketch sketch(Group::of_cpus(1));
  const ValueRef x = sketch.constant(cpu(0), tensor_of(DType::f16, {count}, Numbers(count, 1)));
  const Graph graph = sketch.finish(sketch.add_gradients({sketch.op("ReduceMean", {x}), {x}}));
  check_elements(Runtime({.cpus = 1}).run(graph).get()[0][0].tensor, {count},
                 Numbers(count, 1.0L / count));
}

}  // namespace
}  // namespace rondo::test
