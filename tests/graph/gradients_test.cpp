// What add_gradients does whatever the ops are. Their rules are checked in ops/gradient_test.cpp.
#include <algorithm>

#include "rondo/gradient.hpp"
#include "support/catch.hpp"
#include "support/finite_differences.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

using Text = std::string;

const Group all = Group::of_cpus(3);
const Group pair("pair", {cpu(2), cpu(0)});

Tensor floats(const Numbers& numbers) {
  return tensor_of(DType::f64, {std::ssize(numbers)}, numbers);
}

// The elements of each value's components in turn.
std::vector<Numbers> evaluate(Sketch& sketch, const Refs& values) {
  std::vector<Numbers> numbers;
  for (const auto& output :
       Runtime({.devices = all, .threads = 1}).run(sketch.finish(values)).get()) {
    Numbers& joined = numbers.emplace_back();
    for (const Component& part : output)
      std::ranges::copy(numbers_of(part.tensor), std::back_inserter(joined));
  }
  return numbers;
}

// With an op called Mine, which passes its input on and has this rule.
OpRegistry with_rule(std::function<void(GradientContext&)> rule) {
  OpRegistry registry = OpRegistry::builtin();
  OpDefinition op = *registry.find("Identity");
  op.name = "Mine";
  op.gradient = std::move(rule);
  registry.add(std::move(op));
  return registry;
}

// One more value, from any of the earlier ones, on any placement. Every value has two elements.
ValueRef add_some_node(Random& random, Sketch& sketch, const Refs& values) {
  const auto one_of = [&](const auto& choices) {
    return choices[static_cast<std::size_t>(random.integer(0, std::ssize(choices) - 1))];
  };
  const std::vector<Placement> placements{all, pair, Group("one", {cpu(1)}), cpu(0), cpu(1)};
  const Placement placement = one_of(placements);
  const auto read_on = [&](const Placement& readers) {
    ValueRef value = random.integer(0, 1) == 0 ? values.back() : one_of(values);
    const Placement home = sketch.placement(value);
    const auto has = [&](Device device) { return home.rank_of(device).has_value(); };
    if (!std::ranges::all_of(readers.devices(), has) || random.integer(0, 3) == 0) {
      value.component = one_of(home.devices());
    }
    return value;
  };
  const std::int64_t kind = random.integer(0, placement.group() != nullptr ? 3 : 1);
  Refs inputs;
  if (kind == 3) {
    for (const Device device : placement.devices()) inputs.push_back(read_on(device));
    return sketch.op("Pack", inputs, {}, placement);
  }
  inputs.push_back(read_on(placement));
  if (kind == 2) {
    return sketch.op(one_of(std::vector{"AllReduce", "Broadcast", "Shift"}), inputs, {}, placement);
  }
  inputs.push_back(read_on(placement));
  return sketch.op("Tanh", {sketch.op(kind == 0 ? "Mul" : "Sub", inputs, {}, placement)});
}

TEST_CASE("gradients find their way back through any mix of devices, groups and components") {
  Runtime runtime({.devices = all, .threads = 2});
  Arguments values;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    const std::vector arguments{values.any(all, {{2}}), values.any(cpu(1), {{2}}),
                                values.any(pair, {{2}})};
    check_gradients(runtime, arguments, [seed](Sketch& sketch, Refs made) {
      Random random(seed);
      for (int count = 0; count < 7; ++count) made.push_back(add_some_node(random, sketch, made));
      return Refs{made.back()};
    });
  }
}

TEST_CASE("a model whose weights are sharded and whose batch is ragged has the right gradients") {
  Runtime runtime({.devices = all, .threads = 2});
  Arguments values;
  const std::vector arguments{values.any(all, {{2, 4}, {0, 4}, {1, 4}}),
                              values.any(all, {{2, 2}, {1, 2}, {1, 2}}), values.any(cpu(1), {{2}})};
  check_gradients(runtime, arguments, [](Sketch& sketch, const Refs& inputs) {
    const ValueRef weights = sketch.op("AllGather", {inputs[1]});
    return Refs{sketch.op("LogSoftmax", {sketch.op("Gemm", {inputs[0], weights, inputs[2]})})};
  });
}

TEST_CASE("the loss and the values to vary may be components, inner values, or listed twice") {
  Sketch sketch(all);
  const ValueRef x = sketch.constants(all, {floats({1}), floats({2}), floats({3})});
  const ValueRef sum = sketch.op("AllReduce", {x});
  const ValueRef y = sketch.op("Mul", {sum, x});
  const ValueRef later = sketch.op("Exp", {y});
  const Refs by{x, {x.node, 0, cpu(1)}, sum, y, x, later};
  const Refs gradients = sketch.add_gradients({.of = {y.node, 0, cpu(1)}, .by = by});
  CHECK(sketch.placement(gradients[1]) == Placement(cpu(1)));
  CHECK(evaluate(sketch, gradients) ==
        std::vector<Numbers>{{2, 8, 2}, {8}, {0, 2, 0}, {0, 1, 0}, {2, 8, 2}, {0, 0, 0}});
}

TEST_CASE("a weight is broadcast, and is a constant even if it depends on a value to vary") {
  Sketch sketch(all);
  const ValueRef x = sketch.constant(cpu(1), floats({2, 3}));
  const ValueRef y = sketch.op("Mul", {x, x}, {}, pair);
  const ValueRef weight = sketch.op("ReduceSum", {x});
  CHECK(evaluate(sketch, sketch.add_gradients({.of = y, .by = {x}, .weight = weight})) ==
        std::vector<Numbers>{{40, 60}});
}

TEST_CASE("gradients of gradients need no names") {
  Sketch sketch(all);
  const auto power = [&](const ValueRef& left, const ValueRef& right) {
    return sketch.add({.op = "Mul", .inputs = {left, right}});
  };
  const ValueRef x = sketch.constant(cpu(0), floats({3}));
  Refs derivatives{power(power(x, x), power(x, x))};
  while (derivatives.size() < 6) {
    derivatives.push_back(
        sketch.add_gradients({.of = derivatives.back(), .by = {x}, .name = ""})[0]);
  }
  CHECK(evaluate(sketch, derivatives) == std::vector<Numbers>{{81}, {108}, {108}, {72}, {24}, {0}});
}

TEST_CASE("a chain of many nodes does not overflow the stack") {
  Sketch sketch(all);
  const ValueRef x = sketch.constant(cpu(0), floats({3}));
  ValueRef y = x;
  for (int count = 0; count < 10'001; ++count) y = sketch.op("Neg", {y});
  CHECK(evaluate(sketch, sketch.add_gradients({y, {x}})) == std::vector<Numbers>{{-1}});
}

TEST_CASE("no gradient passes through an integer or a variable") {
  Sketch sketch(all);
  const ValueRef x = sketch.constant(cpu(0), floats({3}));
  const ValueRef whole =
      sketch.op("Cast", {sketch.op("Cast", {x}, {{"to", DType::i32}})}, {{"to", DType::f64}});
  const Variable variable({"v", cpu(0), DType::f64, {Shape{1}}, {}});
  sketch.state("Assign", variable, {x});
  const ValueRef read = sketch.state("Read", variable);
  const ValueRef y = sketch.op("Mul", {sketch.op("Mul", {x, whole}), read});
  CHECK(evaluate(sketch, sketch.add_gradients({y, {x, read}})) == std::vector<Numbers>{{9}, {9}});
}

TEST_CASE("a value whose number of axes is not known has a gradient") {
  Sketch sketch(all);
  const Variable variable({"v", cpu(0), DType::f64, {Shape{1}}, {floats({3})}, true});
  const ValueRef read = sketch.state("Read", variable);
  const ValueRef y = sketch.op("Mul", {read, sketch.constant(cpu(0), floats({2, 5}))});
  const ValueRef product = sketch.op("MatMul", {read, read});
  check_error(status_of([&] { sketch.add_gradients({product, {read}}); }), Code::unimplemented,
              {"MatMul", "number of axes"});
  CHECK(evaluate(sketch, sketch.add_gradients({sketch.op("ReduceMean", {y}), {read}})) ==
        std::vector<Numbers>{{3.5}});
}

TEST_CASE("an op without a rule is refused only on the way from a value to the loss") {
  Sketch sketch(all, with_rule({}));
  const ValueRef x = sketch.constant(cpu(0), floats({3}));
  const ValueRef other = sketch.constant(cpu(0), floats({5}));
  const ValueRef mine = sketch.add({.name = "odd", .op = "Mine", .inputs = {other}});
  const ValueRef stopped = sketch.op("Mine", {sketch.op("StopGradient", {x})});
  sketch.op("Mine", {x});
  const ValueRef y = sketch.op("Mul", {sketch.op("Mul", {x, mine}), stopped});

  const std::size_t size = sketch.size();
  const GradientOptions refused{.of = y, .by = {x, other}, .name = "g", .origin = "model.cpp:7"};
  check_error(status_of([&] { sketch.add_gradients(refused); }), Code::unimplemented,
              {"model.cpp:7: Gradient \"g\"", "Mine \"odd\"", "StopGradient"});
  CHECK(sketch.size() == size);
  CHECK(evaluate(sketch, sketch.add_gradients({y, {x, mine}})) == std::vector<Numbers>{{15}, {9}});
}

TEST_CASE("a user's rule works in its own 16-bit dtype, unless it asks for f32") {
  const bool is_in_f32 = GENERATE(false, true);
  Sketch sketch(
      all, with_rule([=](GradientContext& node) {
        if (is_in_f32) node.compute_in_f32(true);
        CHECK(node.types(node.gradient())[0].dtype == (is_in_f32 ? DType::f32 : DType::bf16));
        node.give(0, node.add("Mul", {node.gradient(), node.result(0)}));
      }));
  const ValueRef x = sketch.constant(cpu(0), tensor_of(DType::bf16, {1}, {3}));
  const ValueRef loss = sketch.op("Add", {sketch.op("Mine", {x}), x});
  CHECK(evaluate(sketch, sketch.add_gradients({loss, {x}})) == std::vector<Numbers>{{4}});
}

TEST_CASE("a faulty rule is named, and leaves the builder as it was") {
  const auto check = [](Code code, std::string_view word, void (*rule)(GradientContext&)) {
    Sketch sketch(all, with_rule(rule));
    const ValueRef x = sketch.constant(cpu(0), floats({3, 4}));
    const ValueRef y = sketch.op("Exp", {sketch.op("Mine", {x})});
    const std::size_t size = sketch.size();
    check_error(status_of([&] { sketch.add_gradients({y, {x}}); }), code, {"Mine \"n1\"", word});
    CHECK(sketch.size() == size);
    CHECK(evaluate(sketch, {x}) == std::vector<Numbers>{{3, 4}});
  };
  check(Code::invalid_argument, "f64[2]",
        [](GradientContext& node) { node.give(0, node.constant(1, node.input(0))); });
  check(Code::out_of_range, "input 1",
        [](GradientContext& node) { node.give(1, node.gradient()); });
  check(Code::not_found, "999", [](GradientContext& node) { node.give(0, {999}); });
  check(Code::not_found, "Mull", [](GradientContext& node) { node.add("Mull", {}); });
  check(Code::invalid_argument, "fed", [](GradientContext& node) {
    node.add("Input", {}, {{"dtype", DType::f64}, {"shape", Integers{2}}});
  });
  check(Code::unavailable, "not today",
        [](GradientContext&) { throw Error(Code::unavailable, "not today"); });
}

TEST_CASE("options that cannot be met are refused") {
  Sketch sketch(all);
  const ValueRef x = sketch.constant(cpu(0), floats({3, 4}));
  const ValueRef whole = sketch.constant(cpu(0), integer(1));
  const ValueRef longer = sketch.constant(cpu(0), floats({1, 2, 3}));
  const ValueRef narrow = sketch.constant(cpu(0), Tensor::scalar(1.0F));
  const auto status = [&](const GradientOptions& options) {
    return status_of([&] { sketch.add_gradients(options); });
  };
  check_error(status({whole, {x}}), Code::invalid_argument, {"the loss", "n1", "i64"});
  check_error(status({x, {whole}}), Code::invalid_argument, {"n1", "float"});
  check_error(status({x, {x}, longer}), Code::invalid_argument, {"weight", "[3]", "[2]"});
  check_error(status({x, {x}, narrow}), Code::invalid_argument, {"weight", "f32", "f64"});
  check_error(status({x, {{4}}}), Code::not_found, {"node number 4"});
  check_error(status({{0, 1}, {x}}), Code::invalid_argument, {"n0:1"});
  CHECK(sketch.add_gradients({x, {}}).empty());
  CHECK(sketch.size() == 4);
}

TEST_CASE("a gradient that would have to pass through a key is refused") {
  Sketch sketch(all);
  const Attributes::Entry key{"key", Text("k")};
  // It is written above the Send that it meets.
  const ValueRef received = sketch.op(
      "Recv", {}, {{"from", cpu(0)}, key, {"dtype", DType::f64}, {"shape", Integers{1}}}, cpu(1));
  const ValueRef loss = sketch.op("Mul", {received, received});
  const ValueRef x = sketch.constant(cpu(0), floats({3}));
  sketch.op("Send", {x}, {{"to", cpu(1)}, key});
  const ValueRef other = sketch.constant(cpu(2), floats({4}));
  const ValueRef own = sketch.op("AllReduce", {x}, {{"group", pair}, key});
  const ValueRef far = sketch.op("AllReduce", {other}, {{"group", pair}, key});
  for (const ValueRef& of : {loss, own, far}) {
    check_error(status_of([&] { sketch.add_gradients({of, {x}}); }), Code::unimplemented,
                {"key \"k\"", "StopGradient"});
  }
  const Refs gradients = sketch.add_gradients({loss, {received, other}});
  CHECK(evaluate(sketch, gradients) == std::vector<Numbers>{{6}, {0}});
}

}  // namespace
}  // namespace rondo::test
