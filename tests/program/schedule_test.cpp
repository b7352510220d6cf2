#include "programs.hpp"

namespace rondo::test {
namespace {

// The entries of `run` follow.
const std::string counters = R"(
devices: {cpu: 2}
variables:
  - {name: n, device: all, dtype: i64, value: 0}
graphs:
  add:
    nodes: &add
      - {name: one, op: Constant, device: all, dtype: i64, value: 1}
      - {name: n, op: AssignAdd, variable: n, inputs: [one]}
      - {name: goal, op: Constant, dtype: i64, value: 4}
      - {name: goals, op: Constant, device: all, dtype: i64, values: [2, 3]}
      - {name: done, op: Greater, inputs: [n, goal]}
      - {name: split, op: Greater, inputs: [n, goals]}
      - {name: step, op: Step}
      - {name: progress, op: Progress}
    outputs: [step, progress]
  add_too: {nodes: *add}
  double:
    nodes:
      - {name: old, op: Read, variable: n}
      - {name: n, op: AssignAdd, variable: n, inputs: [old]}
  show: {nodes: [{name: n, op: Read, variable: n}], outputs: [n, n@cpu:1]}
  fail:
    nodes:
      - {name: step, op: Step}
      - {name: limit, op: Constant, dtype: i64, value: 50}
      - {name: early, op: Less, inputs: [step, limit]}
      - {name: guard, op: Assert, inputs: [early], message: fifty is enough}
  empty: {nodes: []}
run: )";

Numbers final_count(const std::string& entries) {
  return numbers(run(counters + "[" + entries + ", show]"), "show/n@cpu:1");
}

TEST_CASE("entries run in order, each as often as it says") {
  CHECK(final_count("add, {graph: double, repeat: 3}, add") == Numbers{9});
  CHECK(final_count("{in_turn: [add, double], repeat: 3}") == Numbers{14});
  CHECK(final_count("{graph: add, repeat: 0}") == Numbers{0});
}

TEST_CASE("without a run list each graph runs once, in the file's order") {
  const ProgramResult result = run(R"(
devices: {cpu: 1}
variables: [{name: v, dtype: i32, shape: [2, 1], value: [3, 4]}]
graphs:
  z: {nodes: [{name: v, op: Read, variable: v}, {name: w, op: AssignAdd, variable: v, inputs: [v]}]}
  a: {nodes: [{name: v, op: Read, variable: v}], outputs: [v]})");
  CHECK(same_bits(output(result, "a/v")[0].tensor, Tensor::of<std::int32_t>({2, 1}, {6, 8})));
}

TEST_CASE("outputs come from the last run of each graph that ran") {
  const ProgramResult result = run(counters + "[{graph: add, repeat: 3}, {graph: add, repeat: 4}]");
  CHECK(result.outputs.size() == 2);
  CHECK(numbers(result, "add/step") == Numbers{6});
  CHECK(numbers(result, "add/progress") == Numbers{0.75});
  CHECK(result.metrics.empty());
}

TEST_CASE("until ends the repeats, and fails if it cannot") {
  CHECK(final_count("{graph: add, repeat: 100, until: done}") == Numbers{5});
  CHECK(final_count("{graph: add, repeat: 5, until: done}") == Numbers{5});
  check_error(run_status(counters + "[{graph: add, repeat: 4, until: done}]"),
              Code::failed_precondition, {"test.yaml:", "\"done\"", "4 runs"});
  check_error(run_status(counters + "[{graph: add, repeat: 9, until: split}]"),
              Code::failed_precondition, {"\"split\"", "true on cpu:0", "false on cpu:1"});
}

TEST_CASE("graphs that run together lose no update") {
  CHECK(final_count("{together: [add, add_too], repeat: 2000}") == Numbers{4000});
}

TEST_CASE("a failure cancels the graphs beside it, and is the one reported") {
  // With fewer threads than graphs, the endless ones must also leave room for the one that fails.
  const char* const order = GENERATE("add, empty, fail", "fail, empty, add", "add, fail, add_too");
  const Program program = parse(counters + "[{together: [" + order + "], repeat: 1e18}]");
  Runtime runtime({.devices = program.devices(), .threads = GENERATE(1U, 2U)});
  const ProgramRunOptions options{.deadline =
                                      std::chrono::steady_clock::now() + std::chrono::minutes(1)};
  check_error(program.run(runtime, options).wait(), Code::failed_precondition, {"fifty is enough"});
}

TEST_CASE("long schedules do not grow the stack") {
  std::string entries = "{graph: empty, repeat: 200000}";
  for (int entry = 0; entry < 50'000; ++entry) entries += ", empty, {graph: add, repeat: 0}";
  CHECK(final_count(entries + ", add") == Numbers{1});
}

TEST_CASE("a program can be cancelled, and the runtime stays usable") {
  const Program endless = parse(counters + "[{together: [add, add_too], repeat: 1e18}]");
  Runtime runtime({.devices = endless.devices(), .threads = GENERATE(1U, 2U)});
  SECTION("through its future") {
    const Future<ProgramResult> future = endless.run(runtime);
    future.cancel();
    check_error(future.wait(), Code::cancelled);
  }
  SECTION("through its stop token") {
    const std::stop_source source;
    const ProgramRunOptions options{.progress = [&](const Progress&) { source.request_stop(); },
                                    .stop = source.get_token()};
    check_error(endless.run(runtime, options).wait(), Code::cancelled);
  }
  CHECK(numbers(parse(counters + "[add, show]").run(runtime).get(), "show/n") == Numbers{1, 1});
}

TEST_CASE("the end of the runtime ends its program") {
  const Program endless = parse(counters + "[{graph: add, repeat: 1e18}]");
  const Future<ProgramResult> future = [&] {
    Runtime runtime({.devices = endless.devices(), .threads = 2});
    return endless.run(runtime);
  }();
  check_error(future.wait(), Code::cancelled);
}

TEST_CASE("random numbers depend on the graph's own runs and on nothing else") {
  const std::string text = R"(
params: {others: 0, draws: 1}
devices: {cpu: 1}
graphs:
  other: {nodes: [{name: step, op: Step}]}
  draw: {nodes: [{name: r, op: RandomUniform, dtype: f32, shape: [4], seed: 1}], outputs: [r]}
run: [{graph: other, repeat: $others}, {graph: draw, repeat: $draws}])";
  const Numbers first = numbers(run(text), "draw/r");
  CHECK(numbers(run(text, {{"others", "5"}}), "draw/r") == first);
  CHECK(numbers(run(text, {{"draws", "2"}}), "draw/r") != first);
}

TEST_CASE("a variable that one graph reshapes can be read by a graph above it") {
  const ProgramResult result = run(R"(
devices: {cpu: 1}
variables: [{name: v, dtype: i32, value: [1, 2]}]
graphs:
  use:
    nodes:
      - {name: v, op: Read, variable: v}
      - {name: three, op: Constant, dtype: i32, value: [10, 20, 30]}
      - {name: sum, op: Add, inputs: [v, three]}
    outputs: [sum]
  grow:
    nodes:
      - {name: new, op: Constant, dtype: i32, value: [4, 5, 6]}
      - {name: set, op: Assign, variable: v, inputs: [new], validate_shape: FALSE}
run: [grow, use])");
  CHECK(numbers(result, "use/sum") == Numbers{14, 25, 36});
}

TEST_CASE("an Input loads, and is refused before anything runs") {
  const Program program =
      parse("{devices: {cpu: 1}, nodes: [{name: x, op: Input, dtype: f32, shape: [-1]}]}");
  Runtime runtime({.devices = program.devices()});
  check_error(status_of([&] { (void)program.run(runtime); }), Code::invalid_argument,
              {"test.yaml:1:", "Input \"x\""});
}

}  // namespace
}  // namespace rondo::test
