// Graphs whose devices are spread over processes.

#include <array>
#include <atomic>
#include <numeric>

#include "card/simulated_driver.hpp"
#include "rondo/ops.hpp"
#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/op_harness.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

std::vector<Future<Outputs>> run_everywhere(const World& world, const Graph& graph) {
  return everywhere(world, [&](Runtime& runtime) { return runtime.run(graph); });
}

// Each component from the process that has it, which must be the only one.
Tensors pooled(const World& world, const Graph& graph) {
  const auto runs = run_everywhere(world, graph);
  Tensors all;
  for (std::size_t output = 0; output < graph.outputs().size(); ++output) {
    for (std::size_t rank = 0; rank < runs[0].get()[output].size(); ++rank) {
      for (std::size_t process = 0; process < world.size(); ++process) {
        const Component& part = runs[process].get()[output][rank];
        REQUIRE(static_cast<bool>(part.tensor) == (world[0].process_of(part.device) == process));
        if (part.tensor) all.push_back(part.tensor);
      }
    }
  }
  return all;
}

Tensors alone(const Graph& graph) {
  Runtime runtime({.devices = graph.devices()});
  Tensors all;
  for (const auto& output : Outputs(runtime.run(graph).get())) {
    for (const Component& part : output) all.push_back(part.tensor);
  }
  return all;
}

Graph every_collective(const Group& all, DType dtype, std::int64_t rows, Random& random) {
  std::vector<Device> members(all.devices().begin(), all.devices().end());
  std::swap(members.front(), members[random.integer(0, std::ssize(members) - 1)]);
  const Group group("shuffled", members);
  Tensors exact;
  Tensors rough;
  Tensors ragged;
  while (exact.size() < group.size()) {
    exact.push_back(run_op("Cast", {random.tensor(DType::i8, {rows, 3}, -9, 9)}, {{"to", dtype}}));
    rough.push_back(random.tensor(dtype, {rows, 3}));
    ragged.push_back(random.tensor(dtype, {random.integer(0, rows), 3}));
  }
  Sketch sketch(all);
  const ValueRef x = sketch.constants(group, rough);
  const ValueRef y = sketch.constants(group, ragged);
  const std::string reduce =
      std::array{"sum", "max", "mean"}[random.integer(0, 1 + is_float(dtype))];
  const ValueRef parts = sketch.op("AllToAll", {y});
  return sketch.finish(
      {sketch.op("AllReduce", {sketch.constants(group, exact)}, {{"reduce", reduce}}),
       sketch.op("AllReduce", {x}, {{"reduce", reduce}, {"algorithm", std::string("direct")}}),
       sketch.op("AllReduce", {x}, {{"reduce", reduce}, {"algorithm", std::string("ring")}}),
       sketch.op("ReduceScatter", {x}, {{"reduce", reduce}}),
       sketch.op("Broadcast", {x}, {{"root", random.integer(0, std::ssize(members) - 1)}}),
       sketch.op("Shift", {x}, {{"offset", random.integer(-3, 3)}, {"wrap", rows % 2 == 0}}),
       sketch.op("AllGather", {y}),
       sketch.op("Barrier", {y}),
       parts,
       {parts.node, 1},
       sketch.op("Neg", {{x.node, 0, members[0]}}, {}, all, {y})});
}

TEST_CASE("collectives and transfers give the bits of one process, on any layout") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Group all = Group::of_cpus(random.integer(2, 7));
    const DType dtype =
        std::array{DType::f16, DType::bf16, DType::f32, DType::f64, DType::i16}[seed % 5];
    const Graph graph = every_collective(all, dtype, random.integer(0, 40), random);
    RuntimeOptions options{.devices = all};
    GpuSetting gpus;
    if (seed % 2 == 1) {
      // Results then go back to the card in windows, between the stages of a route.
      if (seed % 4 == 1) gpus.tuning.staging_bytes = 100;
      options.cards = {{cpu(0), 0}, {cpu(1), 0}};
      gpus.driver = stress::make_threaded_driver(
          seed, {}, [](Code code, const char* message) { throw Error(code, message); });
    }
    const World world(seed, make_pool(2), std::vector(random.integer(2, 5), options),
                      seed % 3 == 0 ? CollectiveTuning{} : long_paths, gpus);
    REQUIRE(std::ranges::equal(pooled(world, graph), alone(graph), same_bits));
  }
}

TEST_CASE("each process runs only its own devices' kernels") {
  const World world = world_of(3, {.cpus = 5, .devices_per_process = {2, 0, 3}});
  std::array<std::atomic<unsigned>, 3> ranks_run{};
  const auto runs = everywhere(world, [&](Runtime& runtime) {
    Sketch sketch(runtime.devices(),
                  with_probe([&, own = runtime.process()](KernelContext& context) {
                    ranks_run[own] += 1U << context.rank();
                  }));
    sketch.op("Probe", {sketch.constant(runtime.devices(), integer(1))});
    return runtime.run(sketch.finish());
  });
  for (const auto& run : runs) CHECK(run.wait().ok());
  CHECK((ranks_run[0] == 0b00011 && ranks_run[1] == 0 && ranks_run[2] == 0b11100));
}

TEST_CASE("auto sends 2(P-1)/P of the tensor from each process, and halves' sums go as f32") {
  const std::size_t processes = GENERATE(2, 3, 4);
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  CAPTURE(processes, name_of(dtype));
  const World world = world_of(processes, {.cpus = 2 * processes});
  constexpr std::int64_t count = 120'000;
  Sketch sketch(world[0].devices());
  const ValueRef x = sketch.constant(world[0].devices(), Random(1).tensor(dtype, {count}));
  const Tensors sums = pooled(world, sketch.finish({sketch.op("AllReduce", {x})}));
  CHECK(same_bits(sums.front(), sums.back()));
  const std::size_t expected =
      count * (sizeof(float) + size_of(dtype)) * (processes - 1) / processes;
  for (std::size_t process = 0; process < processes; ++process) {
    const std::uint64_t sent = Engine::of(world[process]).cluster().link()->bytes_sent();
    CHECK(sent >= expected);
    CHECK(sent < expected + 4000);
  }
}

TEST_CASE("a failure in one process reaches all, as it reads in one, and they go on") {
  const Group all = Group::of_cpus(3);
  const Variable total = counter("total", all);
  Sketch sketch(all);
  const ValueRef rank = sketch.op("ReplicaId", {}, {}, all);
  const ValueRef added = sketch.state("AssignAdd", total, {rank});
  // All have updated the variable before any fails.
  const ValueRef summed = sketch.op("AllReduce", {added});
  const ValueRef zero_at_two = sketch.op("Sub", {rank, sketch.constant(all, integer(2))});
  sketch.op("AllReduce", {sketch.op("Div", {summed, zero_at_two}, {}, {},
                                    {{summed.node, 0, cpu(0)}, {summed.node, 0, cpu(1)}})});
  const Graph graph = sketch.finish();
  const Status expected = Runtime({.devices = all}).run(graph).wait();
  check_error(expected, Code::invalid_argument, {"cpu:2", "by zero", "had changed \"total\""});

  const World world = world_of(3, {.devices = all});
  for (const auto& run : run_everywhere(world, graph))
    CHECK(run.wait().message() == expected.message());
  Sketch reading(all);
  const Tensors totals =
      pooled(world, reading.finish({reading.op("AllReduce", {reading.state("Read", total)})}));
  CHECK(totals[1].elements<std::int64_t>()[0] == 3);
}

TEST_CASE("a variable that only some processes updated is unfit for use in all") {
  const Group all = Group::of_cpus(2);
  const World world = world_of(2, {.devices = all});
  const Variable total = counter("total", all);
  Sketch sketch(all);
  const ValueRef rank = sketch.op("ReplicaId", {}, {}, all);
  const ValueRef late = sketch.op("Recv", {},
                                  {{"from", cpu(1)},
                                   {"key", std::string("done")},
                                   {"dtype", DType::i64},
                                   {"shape", Integers{}}},
                                  cpu(0));
  // Rank 0 divides by zero, once rank 1 has made its update.
  const ValueRef divisor =
      sketch.op("Pack", {sketch.op("Sub", {late, late}), {rank.node, 0, cpu(1)}}, {}, all);
  const ValueRef added = sketch.state("AssignAdd", total, {sketch.op("Div", {rank, divisor})});
  sketch.op("Send", {added}, {{"to", cpu(0)}, {"key", std::string("done")}}, cpu(1));
  for (const auto& run : run_everywhere(world, sketch.finish()))
    check_error(run.wait(), Code::invalid_argument, {"\"total\" on only some members"});
  Sketch reading(all);
  reading.state("Read", total);
  const Graph read = reading.finish();
  for (std::size_t process = 0; process < 2; ++process)
    check_error(Engine::of(world[process]).run_apart(read, {}).wait(), Code::failed_precondition,
                {"only some"});
}

TEST_CASE(
    "processes that start different graphs meet by key, and a cancel reaches one that is late") {
  const Group all = Group::of_cpus(2);
  const World world = world_of(2, {.devices = all});
  const auto half = [&](int device) {
    Sketch sketch(all);
    return sketch.finish(
        {sketch.op("AllReduce", {sketch.constant(cpu(device), integer(device + 1))},
                   {{"group", all}, {"key", std::string("k")}})});
  };
  const Future<Outputs> cancelled = world[0].run(half(0));
  cancelled.cancel();
  check_error(cancelled.wait(), Code::cancelled);
  check_error(world[1].run(half(1)).wait(), Code::cancelled);
  const auto runs = everywhere(world, [&](Runtime& runtime) {
    return runtime.run(half(static_cast<int>(runtime.process())));
  });
  CHECK(firsts_of<std::int64_t>(runs[1].get()[0]) == std::vector<std::int64_t>{3});
}

TEST_CASE("eager ops span processes, and each reads its own components") {
  const World world = world_of(2, {.cpus = 2});
  const auto sum = [](Runtime& runtime) {
    return all_reduce(replica_id(runtime, runtime.devices()) + 1);
  };
  const Values sums{sum(world[0]), sum(world[1])};
  CHECK(sums[1].get(1).elements<std::int64_t>()[0] == 3);
  check_error(status_of([&] { std::ignore = sums[1].get(0); }), Code::failed_precondition,
              {"cpu:0 is in another process"});
  check_error(world[0].submit(cpu(1), [] { return 1; }).wait(), Code::failed_precondition,
              {"process 1"});
}

TEST_CASE("a process that is cut off is named by all the others") {
  const World world = world_of(3, {.cpus = 6, .peer_timeout = 400ms});
  Sketch sketch(world[0].devices());
  sketch.op("AllReduce", {sketch.constant(world[0].devices(), integer(1))});
  world.network().cut_off(1);
  const auto runs = run_everywhere(world, sketch.finish());
  for (const std::size_t process : {0, 2})
    check_error(runs[process].wait(), Code::unavailable,
                {"process 1 (cpu:2 to cpu:3) has not answered"});
  check_error(world[0].agree({}).wait(), Code::unavailable, {"process 1"});
}

TEST_CASE("a process that dies at any send is named by all the others, and no result is wrong") {
  for (std::size_t sends = 0; sends < 60; ++sends) {
    const std::size_t victim = sends % 3;
    CAPTURE(sends);
    stress::Random random(sends);
    const World world(
        sends, make_pool(2), std::vector(3, RuntimeOptions{.cpus = 3, .peer_timeout = 1h}),
        sends % 4 != 0 ? long_paths : CollectiveTuning{}, {}, stress::random_hosts(3, random));
    world.network().kill(victim, sends);
    const auto outcomes = replicate_everywhere(world, [](Replica& self) {
      for (std::size_t turn = 0;; ++turn) {
        std::vector<std::size_t> numbers(20);
        std::iota(numbers.begin(), numbers.end(), turn + self.rank());
        self.all_reduce("sum", numbers).get();
        for (std::size_t at = 0; at < numbers.size(); ++at) {
          if (numbers[at] != 3 * (turn + at) + 3) throw Error(Code::internal, "a wrong sum");
        }
      }
    });
    const std::string name = "process " + std::to_string(victim);
    for (std::size_t process = 0; process < 3; ++process) {
      if (process != victim)
        check_error(outcomes[process].wait(), Code::unavailable, {name, "has died"});
    }
  }
}

TEST_CASE("processes that differ, or of which one cannot start, all say so") {
  const auto outcome_of = [](const RuntimeOptions& first, const RuntimeOptions& second) {
    return status_of([&] { const World world(1, make_pool(2), {first, second}); });
  };
  check_error(outcome_of({.cpus = 2}, {.cpus = 3}), Code::failed_precondition,
              {"process 0 has 2 devices", "process 1 has 3 devices"});
  check_error(outcome_of({.cpus = 2}, {.cpus = 2, .devices_per_process = {2, 0}}),
              Code::failed_precondition, {"layout"});
  check_error(outcome_of({.cpus = 2}, {.cpus = 2, .devices_per_process = {2, 1}}),
              Code::invalid_argument, {"process 1: ", "add up to"});
}

}  // namespace
}  // namespace rondo::test
