// Programs over several processes: what they compare, how they share variables, and how they save.

#include <array>
#include <atomic>
#include <random>

#include "card/simulated_driver.hpp"
#include "program/checkpoint/checkpoint_file.hpp"
#include "program/schedule/execution.hpp"
#include "rondo/tensor_file.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/long_step.hpp"
#include "support/op_harness.hpp"
#include "support/regression_job.hpp"
#include "support/scratch.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

// Only the last process hears of `options.stop`. All must end alike.
Future<ProgramResult> run_in(const std::vector<Program>& programs, const ProgramRunOptions& options,
                             std::uint64_t seed = 1) {
  const World world = world_of(
      programs.size(), {.devices = programs[0].devices(), .log_level = LogLevel::error}, {}, seed);
  std::vector<PreparedProgram> prepared;
  for (const Program& program : programs) {
    ProgramRunOptions own = options;
    own.deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
    if (&program != &programs.back()) own.stop = {};
    prepared.push_back(prepare_program(program, world[prepared.size()], own));
  }
  for (const PreparedProgram& each : prepared) std::ignore = each.agreed.wait();
  if (const Status refusal = prepared[0].agreed.wait(); !refusal.ok())
    return failed_future<ProgramResult>(refusal);
  const auto results =
      everywhere(world, [&](Runtime& runtime) { return prepared[runtime.process()].start(); });
  for (const auto& result : results) CHECK(result.wait().message() == results[0].wait().message());
  return results[0];
}

std::vector<std::int64_t> integers_of(const Future<ProgramResult>& result) {
  std::vector<std::int64_t> all;
  for (const NamedOutput& output : result.get().outputs) {
    for (const Component& part : output.components)
      all.push_back(part.tensor.elements<std::int64_t>()[0]);
  }
  return all;
}

// The result depends on the order in which `add` and `triple` reach each copy of `w`, and on every
// value that is sent.
constexpr std::string_view mixed = R"(
params: {run: [send, send, {together: [add, triple, send, receive], repeat: 24}, receive, show]}
devices: {cpu: 2}
variables:
  - {name: w, device: all, dtype: i64, value: 1}
  - {name: got, device: cpu:0, dtype: i64, value: 1}
graphs:
  add:
    nodes:
      - {name: step, op: Step, device: all}
      - {name: w, op: AssignAdd, variable: w, inputs: [step]}
      - {name: probe, op: Probe, device: cpu:1, inputs: [w@cpu:1]}
  triple:
    nodes:
      - {name: old, op: Read, variable: w}
      - {name: twice, op: Add, inputs: [old, old]}
      - {name: w, op: AssignAdd, variable: w, inputs: [twice]}
  send:
    nodes:
      - {name: step, op: Step, device: cpu:1}
      - {name: sent, op: Send, inputs: [step], to: cpu:0, key: k, capacity: 3}
  receive:
    nodes:
      - {name: x, op: Recv, device: cpu:0, from: cpu:1, key: k, dtype: i64, shape: []}
      - {name: old, op: Read, variable: got}
      - {name: next, op: Add, inputs: [old, x]}
      - {name: got, op: AssignAdd, variable: got, inputs: [next]}
  show: {nodes: [{name: w, op: Read, variable: w}, {name: got, op: Read, variable: got}], outputs: [w, got]}
run: $run)";

std::vector<std::int64_t> mixed_result() {
  std::int64_t w = 1;
  for (int step = 0; step < 24; ++step) w = 3 * (w + step);
  std::int64_t got = 1;
  for (int step = 0; step < 25; ++step) got = 2 * got + step;
  return {w, w, got};
}

TEST_CASE("graphs that run together reach a replicated variable in one order in every process") {
  const Program program = Program::parse(mixed, "job", {.registry = with_probe([](auto&) {})});
  for (std::uint64_t seed = 0; seed < 3; ++seed)
    CHECK(integers_of(run_in({program, program}, {}, seed)) == mixed_result());
}

TEST_CASE("a stop in one process saves all, with values in flight and during a long step") {
  std::mt19937 random(5);
  for (int round = 0; round < 8; ++round) {
    const bool is_long = round % 2 == 1;
    std::atomic<int> calls_left = static_cast<int>(1 + random() % 20);
    const auto every = static_cast<std::int64_t>(random() % 3 * 5);
    CAPTURE(round, calls_left.load(), every);
    const Scratch scratch;
    std::stop_source stop;
    const auto act = [&](KernelContext& context) {
      if (--calls_left != 0) return;
      stop.request_stop();
      if (is_long) last_until_cancelled(context);
    };
    const Program program = Program::parse(mixed, "job", {.registry = with_probe(act)});
    ProgramRunOptions options{.stop = stop.get_token(),
                              .checkpoint = {{scratch.path("saved"), every, true,
                                              std::chrono::minutes(is_long ? 0 : 2)}}};
    check_error(run_in({program, program}, options, random()).wait(), Code::cancelled,
                {"is saved in"});
    CHECK(CheckpointFile(scratch.path("saved")).state().program->graphs.at("send").runs >= 2);
    options.stop = {};
    CHECK(integers_of(run_in({program, program}, options, random())) == mixed_result());
  }
}

TEST_CASE("graphs that must alternate, but that keys tie to different rates, are refused") {
  const Program program = Program::parse(R"(
devices: {cpu: 2}
variables: [{name: w, device: all, dtype: i64, value: 1}]
graphs:
  twice:
    nodes:
      - {name: w, op: Read, variable: w}
      - {for: {n: 2}, each: {name: s<n>, op: Send, device: cpu:0, inputs: [w@cpu:0], to: cpu:1, key: k}}
  once:
    nodes:
      - {name: x, op: Recv, device: cpu:1, from: cpu:0, key: k, dtype: i64, shape: []}
      - {name: w, op: AssignAdd, variable: w, inputs: [x]}
run: [{together: [twice, once], repeat: 3}])");
  check_error(run_in({program, program}, {}).wait(), Code::invalid_argument,
              {"program:13:", "\"w\"", "different rates"});
}

TEST_CASE("each process chooses whether to stream its data, and the bits stay the same") {
  const RegressionJob job(1025);
  const Program program = job.program({{"ranks", "4"}, {"batch", "32"}});
  const auto results_with = [&](std::array<std::size_t, 2> limits) {
    std::vector<RuntimeOptions> options(2, {.devices = program.devices()});
    for (std::size_t process = 0; process < 2; ++process) {
      options[process].cards = {{cpu(0), 0}, {cpu(2), 0}, {cpu(3), 0}};
      options[process].gpu_memory_limit = limits.at(process);
    }
    const auto driver = stress::make_threaded_driver(
        1, {}, [](Code code, const char* message) { throw Error(code, message); });
    const World world(1, make_pool(2), options, {}, {driver, {}});
    const std::array prepared{prepare_program(program, world[0], {}),
                              prepare_program(program, world[1], {})};
    for (const PreparedProgram& each : prepared) each.agreed.get();
    const auto results =
        everywhere(world, [&](Runtime& runtime) { return prepared.at(runtime.process()).start(); });
    return results_of(results[0].get());
  };
  constexpr std::size_t small = 64 << 10;
  const Tensors resident = results_with({0, 0});
  CHECK(std::ranges::equal(results_with({small, small}), resident, same_bits));
  CHECK(std::ranges::equal(results_with({0, small}), resident, same_bits));
}

TEST_CASE("data is compared by its contents, among processes and with their checkpoint") {
  const std::array<Scratch, 3> folders;
  const auto programs = [&](std::string_view device) {
    std::vector<Program> all;
    all.reserve(folders.size());
    for (const Scratch& folder : folders) {
      all.push_back(Program::parse(R"(
params: {device: all}
devices: {cpu: 3}
groups: {later: [cpu:1, cpu:2]}
datasets: {rows: {batch: 2, fields: {x: {file: x.npy, dtype: i32}}}}
dataset: rows
nodes: [{name: x, op: Batch, device: $device, field: x}])",
                                   folder.path("job"),
                                   {.params = {{"device", std::string(device)}}}));
    }
    return all;
  };
  const auto write = [&](std::size_t process, int last) {
    save_tensor(Tensor::of<int>({2}, {1, last}), folders[process].path("x.npy"));
  };
  for (std::size_t process = 0; process < 3; ++process) write(process, process < 2 ? 2 : 9);
  for (const char* device : {"all", "later"}) {
    check_error(run_in(programs(device), {}).wait(), Code::failed_precondition,
                {"process 2 has other data", "field \"x\"", "x.npy"});
  }
  // Process 0 writes the checkpoint, but reads no rows.
  const ProgramRunOptions saving{
      .checkpoint = {{.path = folders[0].path("saved"), .resumes = true}}};
  REQUIRE(run_in(programs("cpu:1"), saving).wait().ok());
  write(1, 3);
  check_error(run_in(programs("cpu:1"), saving).wait(), Code::failed_precondition,
              {"has run on other data"});
}

}  // namespace
}  // namespace rondo::test
