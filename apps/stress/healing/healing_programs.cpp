#include "healing/healing_programs.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>

#include "core/same_bits.hpp"
#include "processes/world.hpp"
#include "rondo/tensor_file.hpp"
#include "simulator.hpp"

namespace rondo::stress {
namespace {

// Every program has these graphs, and its `run` list chooses among them. A variable that no graph
// of that list writes is only declared. Each value depends on all the steps before it.
constexpr std::string_view common_text = R"(
devices: {cpu: 4}
variables:
  - {name: w, device: all, dtype: f32, shape: [5], value: [1, 2, 3, 4, 5]}
  - {name: count, device: all, dtype: i64, value: 0}
  - {name: late, device: all, dtype: f32, shape: [5]}
  - {name: never, device: all, dtype: f32, shape: [5]}
  - $own
graphs:
  train:
    nodes:
      - &step
        - {name: one, op: Constant, device: all, dtype: i64, value: 1}
        - {name: count, op: AssignAdd, variable: count, inputs: [one]}
        - &update
          - {name: w, op: Read, variable: w}
          - {name: noise, op: RandomNormal, device: all, shape: [5], seed: 7}
          - {name: scaled, op: Mul, inputs: [w, noise]}
          - {name: part, op: Tanh, inputs: [scaled]}
          - {name: sum, op: AllReduce, inputs: [part]}
          - {name: new_w, op: AssignAdd, variable: w, inputs: [sum]}
      - {name: enough, op: Constant, device: all, dtype: i64, value: 11}
      - {name: done, op: Greater, inputs: [count, enough]}
    outputs: [new_w, count]
  late_updates: {nodes: *update, outputs: [new_w]}
  sample:
    nodes:
      - {name: w, op: Read, variable: w}
      - {name: noise, op: RandomUniform, device: all, shape: [5]}
      - {name: mine, op: Mul, inputs: [w, noise]}
      - {name: lone, op: Tanh, inputs: [mine@cpu:3]}
    outputs: [mine, lone, w]
  set_late:
    nodes: [{name: w, op: Read, variable: w}, {name: late, op: Assign, variable: late, inputs: [w]}]
  set_never:
    nodes: [{name: w, op: Read, variable: w}, {name: it, op: Assign, variable: never, inputs: [w]}]
  use_late:
    nodes:
      - {name: late, op: Read, variable: late}
      - {name: w, op: AssignSub, variable: w, inputs: [late]}
    outputs: [w]
  send:
    nodes:
      - {name: x, op: RandomUniform, device: cpu:3, shape: [5]}
      - {name: sent, op: Send, inputs: [x], to: cpu:0, key: k, capacity: 3}
  receive:
    nodes:
      - {name: x, op: Recv, device: cpu:0, from: cpu:3, key: k, dtype: f32, shape: [5]}
      - {name: old, op: Read, variable: late}
      - {name: bent, op: Tanh, inputs: [old]}
      - {name: next, op: Add, inputs: [bent, x]}
      - {name: late, op: Assign, variable: late, inputs: [next]}
    outputs: [late]
  with_own:
    nodes:
      - {name: noise, op: RandomUniform, device: $place, shape: [$size]}
      - {name: own, op: AssignAdd, variable: $changed, inputs: [noise]}
      - {name: mean, op: ReduceMean, inputs: [own]}
      - {name: w, op: Read, variable: w}
      - {name: scaled, op: Mul, inputs: [w, mean]}
      - {name: part, op: Tanh, inputs: [scaled]}
      - {name: sum, op: AllReduce, inputs: [part]}
      - {name: new_w, op: AssignAdd, variable: w, inputs: [sum]}
    outputs: [mean, new_w]
run: $run
)";

constexpr std::string_view dataset_text = R"(
devices: {cpu: 4}
datasets:
  rows: {batch: 4, shuffle_seed: 3, fields: {x: {file: x.npy, dtype: f32, shape: [3]}}}
variables: [{name: w, device: all, dtype: f32, shape: [3, 1], value: [1, 2, 3]}]
graphs:
  train:
    dataset: rows
    metrics: {loss: square}
    nodes:
      - &forward
        - {name: w, op: Read, variable: w}
        - {name: x, op: Batch, device: all, field: x}
        - {name: guess, op: MatMul, inputs: [x, w]}
        - {name: square, op: Mul, inputs: [guess, guess]}
      - {name: rate, op: Constant, device: all, dtype: f32, value: 0.01}
      - {name: grad, op: Gradient, of: square, by: [w], weight: rate}
      - {name: sum, op: AllReduce, inputs: [grad]}
      - {name: new_w, op: AssignSub, variable: w, inputs: [sum]}
  test: {dataset: rows, metrics: {test_loss: square}, nodes: *forward, outputs: [w, guess]}
run: [{in_turn: [train, test], epochs: 3}]
)";

struct Variant {
  std::string_view name;
  std::string_view run;
  /// Where a variable lies that is not replicated, if it has one.
  std::string_view place{};
  int size = 5;
};

// The last has tensors that need several messages, and shards.
constexpr std::array variants{
    Variant{"replicated variables", "[{graph: late_updates, repeat: 20}]"},
    Variant{"until", "[{graph: train, repeat: 30, until: done}, {graph: late_updates, repeat: 3}]"},
    Variant{"outputs by rank", "[train, sample, {graph: late_updates, repeat: 14}]"},
    Variant{"in_turn", "[{in_turn: [train, sample], repeat: 8}]"},
    Variant{"uninitialised variables",
            "[{graph: train, repeat: 7}, set_late, {graph: set_never, repeat: 0}, "
            "{graph: late_updates, repeat: 7}, use_late]"},
    Variant{"values in flight",
            "[set_late, send, send, {together: [train, send, receive], repeat: 10}, receive, "
            "receive, use_late]"},
    Variant{"variables by rank", "[{graph: with_own, repeat: 16}]", "all"},
    Variant{"a variable on one device", "[train, {graph: with_own, repeat: 14}]", "cpu:2"},
    Variant{"large variables", "[{graph: with_own, repeat: 4}]", "all", 270'000},
};

HealingProgram parse_variant(const Variant& variant) {
  const bool has_own = !variant.place.empty();
  const std::string_view place = has_own ? variant.place : "cpu:0";
  const std::string params = fmt::format(
      "params: {{run: {0}, place: {1}, size: {2}, changed: {3}, "
      "own: {{name: own, device: {1}, dtype: f32, shape: [{2}], value: 1}}}}",
      variant.run, place, variant.size, has_own ? "own" : "w");
  HealingProgram parsed{variant.name, Program::parse(params + std::string(common_text))};
  for (const Device device : parsed.program.devices().devices()) {
    if (variant.place == "all" || variant.place == to_string(device))
      parsed.sole_holders.push_back(device);
  }
  return parsed;
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "rondo-stress-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code left_behind;
  remove_all(path_, left_behind);
}

std::optional<std::string> HealingProgram::difference(const ProgramResult& other) const {
  if (other.outputs.size() != result.outputs.size() ||
      other.metrics.size() != result.metrics.size())
    return "it has other outputs or metrics";
  for (std::size_t index = 0; index < result.outputs.size(); ++index) {
    const auto is_same = [](const Component& right, const Component& found) {
      return found.tensor && same_bits(right.tensor, found.tensor);
    };
    const NamedOutput& right = result.outputs[index];
    if (!std::ranges::equal(right.components, other.outputs[index].components, is_same))
      return right.name + " differs";
  }
  for (std::size_t index = 0; index < result.metrics.size(); ++index) {
    const Metric& right = result.metrics[index];
    if (right.name != "samples_per_second" && right.value != other.metrics[index].value)
      return fmt::format("{} is {}, not {}", right.name, other.metrics[index].value, right.value);
  }
  return std::nullopt;
}

ProgramResult HealingProgram::run_undisturbed(const ProgramRunOptions& options) const {
  const World world(0, make_simulator(0, Submitters::callbacks),
                    {RuntimeOptions{.devices = program.devices(), .log_level = LogLevel::off}});
  return program.run(world[0], options).get();
}

std::string timeless_metrics(const std::filesystem::path& file) {
  std::string text;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line); text += '\n') {
    int column = 0;
    for (const char letter : line) {
      if (letter == ',') ++column;
      if (column != 3 && column != 4) text += letter;
    }
  }
  return text;
}

HealingPrograms::HealingPrograms() {
  constexpr std::int64_t rows = 14;
  Tensor x(DType::f32, {rows, 3});
  Random random(1);
  for (float& element : x.mutable_elements<float>())
    element = static_cast<float>(random.between(-999, 999)) / 1000;
  save_tensor(x, data_.path() / "x.npy");
  HealingProgram& trainer =
      programs_.emplace_back("a data set", Program::parse(dataset_text, data_.path() / "job"));
  const std::filesystem::path metrics = data_.path() / "metrics.csv";
  trainer.result = trainer.run_undisturbed({.metrics_file = metrics});
  trainer.metrics = timeless_metrics(metrics);
  for (const Variant& variant : variants) {
    HealingProgram& added = programs_.emplace_back(parse_variant(variant));
    added.result = added.run_undisturbed({});
  }
}

const HealingProgram& HealingPrograms::pick(Random& random) const {
  return random.one_in(128) ? programs_.back() : programs_[random.below(programs_.size() - 1)];
}

}  // namespace rondo::stress
