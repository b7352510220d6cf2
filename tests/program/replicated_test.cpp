#include "programs.hpp"
#include "rondo/graph_file.hpp"

namespace rondo::test {
namespace {

constexpr std::string_view descent = R"(
params: {ranks: 2, copies: replicated, by: sum, run: [scatter, share, {graph: step, repeat: 3}]}
devices: {cpu: $ranks}
variables:
  - {name: w, device: all, dtype: i64, value: 0, copies: $copies}
  - {name: rate, device: all, dtype: i64, value: 1}
graphs:
  scatter:
    nodes: [{name: rank, op: ReplicaId, device: all}, {name: set, op: Assign, variable: rate, inputs: [rank]}]
  share:
    nodes:
      - {name: own, op: Read, variable: rate}
      - {name: first, op: Broadcast, inputs: [own]}
      - {name: set, op: Assign, variable: rate, inputs: [first]}
  step:
    nodes:
      - {name: own, op: ReplicaId, device: all}
      - {name: sum, op: AllReduce, inputs: [own]}
      - {name: rate, op: Read, variable: rate}
      - {name: change, op: Add, inputs: [$by, rate]}
      - {name: w, op: AssignAdd, variable: w, inputs: [change]}
    outputs: [w]
run: $run)";

TEST_CASE("an update of a replicated variable that may differ by rank is refused with its line") {
  CHECK(numbers(run(descent), "step/w") == Numbers{3, 3});
  for (const Params& params : {Params{}, {{"ranks", "1"}}, {{"run", "[share]"}}}) {
    Params forgetful = params;
    forgetful.emplace_back("by", "own");
    check_error(load_status(descent, forgetful), Code::invalid_argument,
                {"test.yaml:21:", "\"w\" is declared replicated", "ReplicaId \"own\""});
  }
  CHECK(numbers(run(descent, {{"by", "own"}, {"copies", "PER_RANK"}}), "step/w") == Numbers{0, 3});
  check_error(load_status(descent, {{"copies", "shared"}}), Code::invalid_argument,
              {"copies", "replicated, per_rank"});
}

TEST_CASE("what a replicated variable is updated from is followed through the schedule") {
  const auto status = [](const char* schedule) {
    return load_status(descent, {{"run", schedule}});
  };
  for (const char* schedule :
       {"[step, scatter]", "[{in_turn: [step, scatter]}]", "[{graph: scatter, repeat: 0}, step]",
        "[{in_turn: [scatter, share, step], repeat: 9}]"})
    CHECK(status(schedule).ok());
  for (const char* schedule :
       {"[scatter, step]", "[{in_turn: [step, scatter], repeat: 2}]",
        "[{together: [step, scatter]}]", "[{together: [scatter, share]}, step]"})
    check_error(status(schedule), Code::invalid_argument, {"declared replicated", "Read \"rate\""});
}

TEST_CASE("a replicated variable must start equal, and a saved graph keeps the declaration") {
  const std::string text = R"(
devices: {cpu: 2}
nodes: [{name: w, op: Read, variable: w}]
variables: [{name: w, device: all, dtype: i64, )";
  check_error(load_status(text + "values: [1, 2], copies: replicated}]"), Code::invalid_argument,
              {"test.yaml:4:", "replicated"});
  for (const std::string copies : {"copies: replicated", "copies: per_rank"}) {
    const Graph graph = parse_graph(std::string(text).append("value: 1, ").append(copies) += "}]");
    CHECK(format_graph(graph).find(copies) != std::string::npos);
  }
}

TEST_CASE("graphs that share a replicated variable and a key start in an order that ends") {
  const ProgramResult result = run(R"(
devices: {cpu: 2}
variables: [{name: w, device: all, dtype: i64, value: 1}]
graphs:
  apply:
    nodes:
      - {name: got, op: Recv, device: cpu:1, from: cpu:0, key: k, dtype: i64, shape: []}
      - {name: w, op: AssignAdd, variable: w, inputs: [got]}
    outputs: [w]
  offer:
    nodes:
      - {name: w, op: Read, variable: w}
      - {name: send, op: Send, device: cpu:0, inputs: [w@cpu:0], to: cpu:1, key: k}
run: [{together: [apply, offer], repeat: 20}])");
  CHECK(numbers(result, "apply/w") == Numbers{1 << 20, 1 << 20});
}

TEST_CASE("graphs at different rates are refused if one waits for the other in its turn") {
  constexpr std::string_view text = R"(
params: {after: [x]}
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
      - {name: one, op: Constant, dtype: i64, value: 1}
      - {name: w, op: AssignAdd, variable: w, inputs: [one], after: $after}
    outputs: [w]
run: [{together: [twice, once], repeat: 3}, {graph: once, repeat: 3}])";
  check_error(status_of([&] { run(text); }), Code::invalid_argument, {"different rates"});
  CHECK(numbers(run(text, {{"after", "[]"}}), "once/w") == Numbers{7, 7});
}

}  // namespace
}  // namespace rondo::test
