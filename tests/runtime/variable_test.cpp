#include <atomic>
#include <thread>

#include "partners.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"

namespace rondo {
namespace {

using test::check_error;
using test::counter;
using test::firsts_of;
using test::integer;
using test::Sketch;
using Numbers = std::vector<std::int64_t>;

Graph one_op(const Runtime& runtime, const char* op, const Variable& variable,
             const Tensor& input = {}) {
  Sketch sketch(runtime.devices());
  std::vector<ValueRef> inputs;
  if (input) inputs.push_back(sketch.constant(cpu(0), input));
  return sketch.finish({sketch.state(op, variable, inputs)});
}

TEST_CASE("ordered runs that overlap take effect in the order started, on every member") {
  Runtime runtime({.cpus = 3});
  const Variable total = counter("total", runtime.devices());
  Sketch sketch(runtime.devices());
  const ValueRef sum = sketch.op("AllReduce", {sketch.state("Read", total)});
  const Graph triple = sketch.finish({sketch.state("Assign", total, {sum})});
  const Graph add_one = one_op(runtime, "AssignAdd", total, integer(1));

  std::vector<std::pair<Future<Outputs>, std::uint64_t>> runs;
  std::uint64_t expected = 0;
  for (int round = 0; round < 1000; ++round) {
    expected = round % 3 == 0 ? expected + 1 : expected * 3;
    runs.emplace_back(runtime.run(round % 3 == 0 ? add_one : triple), expected);
  }
  CHECK(std::ranges::all_of(runs, [](const auto& run) {
    return firsts_of<std::int64_t>(run.first.get()[0]) ==
           Numbers(3, static_cast<std::int64_t>(run.second));
  }));
}

TEST_CASE("no update is lost or torn among threads, ordered or not") {
  Runtime runtime({.cpus = 1});
  const Variable wide({"wide", cpu(0), DType::i64, {{200'000}}, {integer(0)}});
  const Graph add =
      one_op(runtime, "AssignAdd", wide, Tensor::of<std::int64_t>({200'000}, Numbers(200'000, 1)));
  const Graph read = one_op(runtime, "Read", wide);
  std::atomic<int> torn = 0;
  const auto work = [&](bool ordered) {
    for (int round = 0; round < 100; ++round) {
      const Future<Outputs> added = runtime.run(add, {}, {.is_ordered = ordered});
      const Tensor seen = runtime.run(read, {}, {.is_ordered = ordered}).get()[0][0].tensor;
      added.get();
      const auto [least, most] = std::ranges::minmax(seen.elements<std::int64_t>());
      if (least != most) ++torn;
    }
  };
  std::thread second(work, false);
  std::thread third(work, true);
  work(false);
  second.join();
  third.join();
  CHECK(torn == 0);
  CHECK(firsts_of<std::int64_t>(runtime.run(read).get()[0])[0] == 300);
}

TEST_CASE("an update is in place unless a reader holds the old value") {
  Runtime runtime({.cpus = 1});
  const Graph add = one_op(runtime, "AssignAdd", counter("v", cpu(0)), integer(1));
  const Tensor held = runtime.run(add).get()[0][0].tensor;
  CHECK(firsts_of<std::int64_t>(runtime.run(add).get()[0])[0] == 2);
  CHECK(held.elements<std::int64_t>()[0] == 1);

  std::vector<const std::byte*> addresses;
  const Variable v = counter("v", cpu(0));
  Sketch sketch(runtime.devices(), test::with_probe([&](KernelContext& context) {
                  addresses.push_back(context.input(0).data());
                }));
  const ValueRef one = sketch.constant(cpu(0), integer(1));
  sketch.state("AssignAdd", v, {one});
  sketch.op("Probe", {sketch.state("AssignAdd", v, {one})});
  const Graph twice = sketch.finish();
  for (int round = 0; round < 3; ++round) runtime.run(twice).get();
  CHECK(addresses == std::vector(3, addresses[0]));
}

TEST_CASE("a variable that a failed run left uneven is refused until it is assigned") {
  OpRegistry registry = OpRegistry::builtin();
  OpDefinition flaky = *registry.find("AssignAdd");
  flaky.name = "FlakyAdd";
  // Whichever member comes second fails.
  std::atomic<int> calls = 0;
  flaky.kernels = {{DeviceKind::cpu, {DType::i64}, [&](const Attributes&) {
                      return [&](KernelContext& context) {
                        if (++calls == 2) throw Error(Code::out_of_range, "bad data");
                        context.set_result(0, context.variable() = context.input(0));
                      };
                    }}};
  registry.add(flaky);
  Runtime runtime({.cpus = 2});
  const Variable weights = counter("weights", runtime.devices());
  const Variable steps = counter("steps", cpu(0));
  const Variable untouched = counter("untouched", runtime.devices());
  Sketch sketch(runtime.devices(), registry);
  const ValueRef step = sketch.state("AssignAdd", steps, {sketch.constant(cpu(0), integer(1))});
  sketch.state("Assign", untouched,
               {sketch.op("AllReduce", {sketch.state("FlakyAdd", weights, {step})})});

  // The second run is in line before the first has failed.
  const Future<Outputs> failed = runtime.run(sketch.finish());
  const Future<Outputs> next = runtime.run(one_op(runtime, "Read", weights));
  check_error(failed.wait(), Code::out_of_range,
              {"bad data (the run had changed \"steps\", \"weights\" on only some members)"});
  check_error(next.wait(), Code::failed_precondition, {"\"weights\"", "only some"});
  CHECK(runtime.run(one_op(runtime, "Read", untouched)).wait().ok());
  runtime.run(one_op(runtime, "Assign", weights, integer(7))).get();
  CHECK(firsts_of<std::int64_t>(
            runtime.run(one_op(runtime, "AssignAdd", weights, integer(1))).get()[0]) ==
        Numbers{8, 8});
}

TEST_CASE("a run that leaves a variable uneven fails the runs behind it, and none that is ahead") {
  Runtime runtime({.cpus = 2});
  const Group& all = runtime.devices();
  const Variable weights = counter("weights", all, 5);
  const auto reader = [&](bool waits) {
    Sketch sketch(all);
    std::vector<ValueRef> after;
    if (waits) {
      after.push_back(
          sketch.op("AllReduce", {sketch.constant(cpu(1), integer(1))}, test::keyed(all, "sum")));
    }
    return sketch.finish({sketch.op("Read", {}, {{"variable", weights}}, cpu(1), after)});
  };
  // It assigns the copy on cpu:0 and fails, while it is still in line for the one on cpu:1.
  Sketch writer(
      all, test::with_probe([](KernelContext&) { throw Error(Code::out_of_range, "bad data"); }));
  writer.op("Probe", {writer.state("Assign", weights, {writer.constant(all, integer(7))})}, {},
            cpu(0));

  const Future<Outputs> ahead = runtime.run(reader(true));
  check_error(runtime.run(writer.finish()).wait(), Code::out_of_range, {"on only some members"});
  const Future<Outputs> behind = runtime.run(reader(false));
  runtime.run(test::summand(all, 0), {integer(1)}).get();
  CHECK(test::integer_of(ahead) == 5);
  check_error(behind.wait(), Code::failed_precondition, {"only some"});
}

// Takes 10 from one variable, and gives it to the other if it is fed a number that is not 0.
Graph transfer(const Runtime& runtime, const Variable& from, const Variable& to) {
  Sketch sketch(runtime.devices());
  const ValueRef ten = sketch.constant(cpu(0), integer(10));
  const ValueRef taken = sketch.state("AssignSub", from, {ten});
  const ValueRef fed = test::fed_integer(sketch, 0);
  const ValueRef one = sketch.op("Div", {fed, fed}, {}, {}, {taken});
  return sketch.finish({sketch.state("AssignAdd", to, {sketch.op("Mul", {ten, one})})});
}

TEST_CASE("no run reads what a step changed if that failed between its updates") {
  Runtime runtime({.cpus = 1});
  const bool is_ordered = GENERATE(true, false);
  const Variable from = counter("from", cpu(0), 100);
  const Variable to = counter("to", cpu(0));
  const Future<Outputs> failed =
      runtime.run(transfer(runtime, from, to), {integer(0)}, {.is_ordered = is_ordered});
  if (!is_ordered) std::ignore = failed.wait();
  const Future<Outputs> next = runtime.run(one_op(runtime, "Read", from));
  check_error(failed.wait(), Code::invalid_argument, {"(the run had changed \"from\"); assign"});
  check_error(next.wait(), Code::failed_precondition, {"\"from\"", "before it had made all"});
  CHECK(test::integer_of(runtime.run(one_op(runtime, "Read", to))) == 0);
  runtime.run(one_op(runtime, "Assign", from, integer(100))).get();
  CHECK(test::integer_of(runtime.run(transfer(runtime, from, to), {integer(1)})) == 10);
}

TEST_CASE("a run that waits, between two updates, for a reader of the first is a deadlock") {
  Runtime runtime({.cpus = 2});
  const Group& all = runtime.devices();
  const Variable first = counter("first", cpu(0));
  Sketch writer(all);
  const ValueRef added = writer.state("AssignAdd", first, {writer.constant(cpu(0), integer(1))});
  writer.state("Assign", counter("second", cpu(0)),
               {writer.op("AllReduce", {added}, test::keyed(all, "k"))});
  Sketch reader(all);
  reader.op("AllReduce", {reader.state("Read", first)}, test::keyed(all, "k"), cpu(1));
  const Future<Outputs> writing = runtime.run(writer.finish());
  const Future<Outputs> reading = runtime.run(reader.finish());
  check_error(writing.wait(), Code::deadlock, {"an earlier run to finish with variable \"first\""});
  CHECK(!reading.wait().ok());
}

TEST_CASE("a reshapable variable's readers are checked as they run") {
  Runtime runtime({.cpus = 2});
  const Variable rows({"rows", runtime.devices(), DType::i64, {Shape{}}, {integer(5)}, true});
  Sketch sketch(runtime.devices());
  const Graph sum =
      sketch.finish({sketch.op("Neg", {sketch.op("AllReduce", {sketch.state("Read", rows)})})});
  const auto assign = [&](const Tensors& values) {
    Sketch setter(runtime.devices());
    setter.op("Assign", {setter.constants(runtime.devices(), values)},
              {{"variable", rows}, {"validate_shape", false}});
    runtime.run(setter.finish()).get();
  };
  CHECK(firsts_of<std::int64_t>(runtime.run(sum).get()[0]) == Numbers{-10, -10});
  const Tensor pair = Tensor::of<std::int64_t>({2}, {1, 2});
  assign({pair, pair});
  CHECK(test::values_of<std::int64_t>(runtime.run(sum).get()[0][1].tensor) == Numbers{-2, -4});
  assign({pair, integer(1)});
  check_error(runtime.run(sum).wait(), Code::invalid_argument,
              {"AllReduce \"n1\"", "cpu:0 gives i64[2]", "cpu:1 gives i64[]"});
}

TEST_CASE("an uninitialised variable can only be assigned") {
  Runtime runtime({.cpus = 1});
  const Variable empty({"empty", cpu(0), DType::i64, {Shape{}}});
  check_error(runtime.run(one_op(runtime, "Read", empty)).wait(), Code::failed_precondition,
              {"\"empty\"", "Assign"});
  runtime.run(one_op(runtime, "Assign", empty, integer(4))).get();
  CHECK(firsts_of<std::int64_t>(runtime.run(one_op(runtime, "Read", empty)).get()[0])[0] == 4);
}

}  // namespace
}  // namespace rondo
