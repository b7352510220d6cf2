// What is found about keys before a program runs, and what only running can show.

#include <fmt/core.h>

#include "programs.hpp"

namespace rondo::test {
namespace {

// Each graph has the node `done`, which is true from its third run.
std::string program(std::string_view left, std::string_view right, std::string_view run) {
  const auto graph = [](int device, std::string_view nodes) {
    return fmt::format(R"(
    nodes:
      - {{name: x, op: Step, device: "cpu:{0}"}}
      - {{name: one, op: Constant, dtype: i64, value: 1, device: "cpu:{0}"}}
      - {{name: done, op: Greater, inputs: [x, one]}}
      - [{1}]
    outputs: [y])",
                       device, nodes);
  };
  return fmt::format("devices: {{cpu: 2}}\ngraphs:\n  left:{}\n  right:{}\nrun: [{}]",
                     graph(0, left), graph(1, right), run);
}

constexpr const char* sum = "{name: y, op: AllReduce, inputs: [x], group: all, key: a}";
constexpr const char* send = "{name: y, op: Send, inputs: [x], to: 'cpu:1', key: a, capacity: 4}";
constexpr const char* receive =
    "{name: y, op: Recv, from: 'cpu:0', key: a, dtype: i64, shape: [], device: 'cpu:1'}";
constexpr const char* nothing = "{name: y, op: Identity, inputs: [x]}";

TEST_CASE("graphs that run together meet by key, round for round") {
  const auto result = run(program(sum, sum, "{together: [left, right], repeat: 500}"));
  CHECK(numbers(result, "left/y") == Numbers{998});
  CHECK(numbers(result, "right/y") == Numbers{998});
}

TEST_CASE("a partner in a later entry comes too late, and that is found before the run") {
  check_error(load_status(program(sum, sum, "left, right")), Code::deadlock,
              {"test.yaml:8:", "key \"a\"", "cpu:1 is missing"});
}

TEST_CASE("keys in opposite orders are a deadlock only if one waits for the other") {
  const auto both = [](const char* first, const char* second, const char* input) {
    return fmt::format(
        "{{name: z, op: AllReduce, inputs: [x], group: all, key: {}}}, "
        "{{name: y, op: AllReduce, inputs: [{}], group: all, key: {}}}",
        first, input, second);
  };
  const char* together = "{together: [left, right], repeat: 1e15}";
  check_error(load_status(program(both("a", "b", "z"), both("b", "a", "z"), together)),
              Code::deadlock, {"waiting for key \"a\"", "waiting for key \"b\""});
  CHECK(load_status(program(both("a", "b", "z"), both("b", "a", "x"), together)).ok());
}

TEST_CASE("one use too many is found at the end of any number of rounds") {
  const std::string twice =
      fmt::format("{}, {{name: z, op: AllReduce, inputs: [y], group: all, key: a}}", sum);
  check_error(load_status(program(twice, sum, "{together: [left, right], repeat: 1e15}")),
              Code::deadlock, {"key \"a\"", "cpu:1 is missing"});
}

TEST_CASE("a Send's capacity counts across entries") {
  const auto ahead = [](int count) {
    return program(send, receive,
                   fmt::format("{{together: [left, right], repeat: 1000}}, "
                               "{{graph: left, repeat: {0}}}, {{graph: right, repeat: {0}}}",
                               count));
  };
  CHECK(numbers(run(ahead(4)), "right/y") == Numbers{1003});
  check_error(load_status(ahead(5)), Code::deadlock, {"capacity of 4"});
}

TEST_CASE("a mismatch is found before the run, also between entries") {
  const char* most = "{name: y, op: AllReduce, inputs: [x], group: all, key: a, reduce: max}";
  check_error(load_status(program(sum, most, "{together: [left, right]}")), Code::invalid_argument,
              {"key \"a\"", "cpu:0 has reduce sum, cpu:1 has reduce max"});
  const char* floats =
      "{name: y, op: Recv, from: 'cpu:0', key: a, dtype: f32, shape: [], device: 'cpu:1'}";
  check_error(load_status(program(send, floats, "left, right")), Code::invalid_argument,
              {"cpu:0 gives i64[], cpu:1 expects f32[]"});
}

TEST_CASE("two graphs side by side may not race for a key") {
  const char* same_participant =
      "{name: y, op: Send, inputs: [x], to: 'cpu:1', key: a, device: 'cpu:0'}";
  check_error(load_status(program(send, same_participant, "{together: [left, right]}")),
              Code::invalid_argument, {"\"left\"", "\"right\"", "key \"a\""});
}

TEST_CASE("a partner that stops early, as only its data shows, leaves a deadlock at run time") {
  const std::string text = program(
      send, receive, "left, {together: [left, right], repeat: 9, until: done}, right, right");
  check_error(run_status(text), Code::deadlock, {"key \"a\"", "cpu:0 is missing"});
}

// `idle` meets nobody, and never ends.
constexpr const char* beside_an_endless_graph = R"(
params: {left_is_done: true}
devices: {cpu: 2}
graphs:
  left:
    nodes:
      - {name: done, op: Constant, dtype: bool, value: $left_is_done}
      - {name: y, op: Send, inputs: [done], to: cpu:1, key: a}
  right:
    nodes:
      - &never {name: done, op: Constant, dtype: bool, value: false}
      - {name: y, op: Recv, device: cpu:1, from: cpu:0, key: a, dtype: bool, shape: []}
  idle: {nodes: [*never]}
run: [{together: [left, right, idle], repeat: 1e15, until: done}])";

TEST_CASE("a deadlock is found while a graph that cannot end it keeps running") {
  const ProgramRunOptions options{.deadline =
                                      std::chrono::steady_clock::now() + std::chrono::minutes(1)};
  check_error(status_of([&] { run(parse(beside_an_endless_graph), options, GENERATE(1U, 2U)); }),
              Code::deadlock, {"key \"a\"", "use 2", "cpu:0 is missing"});
}

TEST_CASE("a program's deadline tells of every graph that is in flight") {
  const Program program = parse(beside_an_endless_graph, {{"left_is_done", "false"}});
  // Which of the runs ends first, and is the one reported, differs from try to try.
  for (int tries = 0; tries < 200; ++tries) {
    check_error(status_of([&] { run(program, {.deadline = std::chrono::steady_clock::now()}); }),
                Code::deadline_exceeded,
                {"the program passed its deadline", "run 1 of graph \"left\""});
  }
}

TEST_CASE("a member that a later run would bring is missing because of what holds up this one") {
  const std::string stuck = fmt::format(
      "{}, {{name: z, op: Recv, device: 'cpu:0', from: 'cpu:1', key: z, dtype: i64, shape: []}}",
      sum);
  check_error(load_status(program(sum, stuck, "{together: [left, right], repeat: 2}")),
              Code::deadlock, {"cpu:1 is missing, waiting for key \"z\""});
  check_error(load_status(program(sum, sum, "{in_turn: [left, right]}")), Code::deadlock,
              {"cpu:1 is missing, and comes only in a run after this one"});
}

TEST_CASE("a deadlock at the end of a long schedule is still found before the run") {
  std::string text = "devices: {cpu: 64}\ngraphs:\n  meet:\n    nodes:\n";
  text += "    - {name: x, op: Step, device: all}\n";
  for (int key = 0; key < 100; ++key)
    text +=
        fmt::format("    - {{name: n{0}, op: Barrier, inputs: [x], group: all, key: k{0}}}\n", key);
  text += fmt::format("  lone: {{nodes: [{{name: x, op: Step}}, {}]}}\nrun:\n", send);
  for (int entry = 0; entry < 100; ++entry) text += "- {graph: meet, repeat: 10}\n";
  check_error(load_status(text + "- {graph: lone, repeat: 100}"), Code::deadlock,
              {"capacity of 4"});
}

TEST_CASE("two members are compared before the run even if the first one's shape is not known") {
  const std::string head = R"(
devices: {cpu: 3}
groups: {rest: [cpu:1, cpu:2]}
nodes:
  - {name: any, op: Input, dtype: f32, shape: [-1]}
  - {name: known, op: Constant, device: rest, dtype: f32, values: [[1, 2], [1, 2, 3]]}
  - {name: a, op: AllReduce, inputs: [any], group: all, key: k}
  - {name: b, op: AllReduce, inputs: [known], group: all, key: k})";
  check_error(load_status(head), Code::invalid_argument,
              {"cpu:1 gives f32[2], cpu:2 gives f32[3]"});
}

TEST_CASE("a fault in one member's own input is blamed on that member's node") {
  const char* even =
      "{name: v, op: Reshape, inputs: [x], shape: [1]}, "
      "{name: y, op: AllToAll, inputs: [v], group: all, key: a}";
  const char* wrong =
      "{name: v, op: Reshape, inputs: [x], shape: [1]}, "
      "{name: n, op: Constant, device: 'cpu:1', dtype: i64, value: [5, 2]}, "
      "{name: y, op: AllToAll, inputs: [v, n], group: all, key: a}";
  check_error(run_status(program(even, wrong, "{together: [left, right]}")), Code::invalid_argument,
              {"test.yaml:15:", "cpu:1: its lengths"});
}

TEST_CASE("a value that is never received is a warning, and does not reach the next run") {
  std::vector<std::string> log;
  Runtime runtime({.cpus = 2, .log = [&](LogLevel, auto line) { log.emplace_back(line); }});
  parse(program(send, nothing, "{graph: left, repeat: 3}")).run(runtime).get();
  const auto result = parse(program(send, receive, "left, left, right, right")).run(runtime).get();
  CHECK(numbers(result, "right/y") == Numbers{1});
  CHECK(log == std::vector<std::string>{
                   "key \"a\" from cpu:0 to cpu:1: 3 values sent and never received"});
}

}  // namespace
}  // namespace rondo::test
