#include <atomic>

#include "support/catch.hpp"
#include "support/graphs.hpp"

namespace rondo::test {
namespace {

using Firsts = std::vector<std::int64_t>;

const Group three = Group::of_cpus(3);

ValueRef input(Sketch& sketch, const Placement& placement, std::vector<ValueRef> after = {}) {
  return sketch.op("Input", {}, {{"dtype", DType::i64}, {"shape", Integers{}}}, placement,
                   std::move(after));
}

// Gives a - b on each device, the component of a on cpu:1, and a itself.
Graph difference() {
  Sketch sketch(three);
  const ValueRef a = input(sketch, three);
  const ValueRef b = input(sketch, cpu(2));
  return sketch.finish({sketch.op("Sub", {a, b}), {a.node, 0, cpu(1)}, a});
}

Status copy_status(GraphBuilder& builder, const Graph& graph, const std::vector<ValueRef>& inputs) {
  return status_of([&] { builder.add_copy(graph, inputs); });
}

TEST_CASE("a copy reads the values given, and is fed for its other inputs") {
  Sketch sketch(three);
  const std::vector ranks{sketch.op("ReplicaId", {}, {}, three)};
  const std::vector<ValueRef> once = sketch.add_copy(difference(), ranks, "once/");
  CHECK(sketch.size() == 3);
  CHECK(sketch.node(once[0].node).name == "once/n2");
  const std::vector<ValueRef> twice = sketch.add_copy(difference(), std::vector{once[0], once[1]});

  Runtime runtime({.cpus = 3});
  const Outputs outputs = runtime.run(sketch.finish({once[0], twice[0]}), {integer(10)}).get();
  CHECK(firsts_of<std::int64_t>(outputs[0]) == Firsts{-10, -9, -8});
  CHECK(firsts_of<std::int64_t>(outputs[1]) == Firsts{-11, -10, -9});
}

TEST_CASE("a value from elsewhere is brought to where the input was") {
  Sketch sketch(three);
  const ValueRef ranks = sketch.op("ReplicaId", {}, {}, three);
  const ValueRef second{
      sketch
          .op("Split", {sketch.constant(cpu(0), Tensor::of<std::int64_t>({2}, {5, 7}))},
              {{"split", Integers{1, 1}}})
          .node,
      1};
  const std::vector given{sketch.op("Reshape", {second}, {{"shape", Integers{}}}), ranks};
  Runtime runtime({.cpus = 3});
  const Outputs outputs = runtime.run(sketch.finish(sketch.add_copy(difference(), given))).get();
  CHECK(firsts_of<std::int64_t>(outputs[0]) == Firsts{5, 5, 5});
  CHECK((outputs[1].at(0).device == cpu(1)));
  CHECK(firsts_of<std::int64_t>(outputs[2]) == Firsts{7, 7, 7});
}

TEST_CASE("a copy shares variables, brings its ops and tasks, and keeps its waits") {
  std::atomic<int> tasks = 0;
  std::atomic<int> tasks_seen = 0;
  Sketch inner(three, with_probe([&](KernelContext&) { tasks_seen += tasks > 0 ? 1 : 0; }));
  const ValueRef task = inner.add({.task = [&] { ++tasks; }, .placement = cpu(1)});
  const ValueRef probed = inner.op("Probe", {input(inner, cpu(0), {task})});
  const Graph adder = inner.finish({inner.state("AssignAdd", counter("n", cpu(0)), {probed})});

  Sketch sketch(three);
  const std::vector five{sketch.constant(cpu(0), integer(5))};
  const std::vector<ValueRef> first = sketch.add_copy(adder, five);
  CHECK((sketch.node(2).after == std::vector<ValueRef>{{1}}));
  const Graph graph = sketch.finish(sketch.add_copy(adder, first));
  Runtime runtime({.cpus = 3});
  CHECK(firsts_of<std::int64_t>(runtime.run(graph).get()[0]) == Firsts{10});
  CHECK(tasks == 2);
  CHECK(tasks_seen == 2);
}

TEST_CASE("a copy that is refused leaves the builder as it was") {
  Sketch sketch(Group::of_cpus(2));
  const ValueRef number = sketch.constant(cpu(0), integer(1));
  const ValueRef other = sketch.constant(cpu(0), Tensor::of<float>({2}, {1, 2}));
  Sketch far(three);
  far.op("Neg", {input(far, cpu(0))}, {}, cpu(2));
  const Graph graph = far.finish();

  check_error(copy_status(sketch, graph, {}), Code::not_found, {"Neg \"n1\"", "cpu:2"});
  check_error(copy_status(sketch, graph, {other}), Code::invalid_argument,
              {"Input \"n0\"", "takes i64[]", "f32[2]"});
  check_error(copy_status(sketch, graph, {number, number}), Code::invalid_argument,
              {"1 Input node", "2 values"});
  check_error(copy_status(sketch, graph, {{2}}), Code::not_found, {"number 2"});
  CHECK(sketch.size() == 2);
  Runtime runtime({.cpus = 2});
  const Graph rest = sketch.finish({sketch.op("Neg", {number})});
  CHECK(firsts_of<std::int64_t>(runtime.run(rest).get()[0]) == Firsts{-1});
}

TEST_CASE("a copy is checked again with the shapes that it is given") {
  Sketch inner(three);
  const ValueRef any = inner.op("Input", {}, {{"dtype", DType::f32}, {"shape", Integers{-1}}});
  const Graph pairs = inner.finish({inner.op("Reshape", {any}, {{"shape", Integers{-1, 2}}})});
  Sketch sketch(three);
  const ValueRef even = sketch.constant(cpu(0), Tensor::of<float>({4}, {1, 2, 3, 4}));
  const ValueRef odd = sketch.constant(cpu(0), Tensor::of<float>({3}, {1, 2, 3}));
  CHECK(to_string(sketch.types(sketch.add_copy(pairs, {&even, 1})[0])[0]) == "f32[2,2]");
  check_error(copy_status(sketch, pairs, {odd}), Code::invalid_argument, {"Reshape"});
}

TEST_CASE("a copy's op must be of the builder's version") {
  OpDefinition newer = *with_probe([](KernelContext&) {}).find("Probe");
  newer.version = 2;
  OpRegistry registry = OpRegistry::builtin();
  registry.add(newer);
  Sketch inner(three, with_probe([](KernelContext&) {}));
  inner.op("Probe", {input(inner, cpu(0))});
  Sketch sketch(three, registry);
  check_error(copy_status(sketch, inner.finish(), {}), Code::failed_precondition,
              {"Probe", "version 1", "version 2"});
}

}  // namespace
}  // namespace rondo::test
