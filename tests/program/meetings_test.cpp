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
  const char* same_seat = "{name: y, op: Send, inputs: [x], to: 'cpu:1', key: a, device: 'cpu:0'}";
  check_error(load_status(program(send, same_seat, "{together: [left, right]}")),
              Code::invalid_argument, {"\"left\"", "\"right\"", "key \"a\""});
}

TEST_CASE("a partner that stops early, as only its data shows, leaves a deadlock at run time") {
  const std::string text = program(
      send, receive, "left, {together: [left, right], repeat: 9, until: done}, right, right");
  check_error(run_status(text), Code::deadlock, {"key \"a\"", "cpu:0 is missing"});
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
