#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "programs.hpp"
#include "rondo/tensor_file.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

struct Epoch {
  ProgramResult result;
  std::vector<std::string> warnings;
};

// `rest` goes on from the node `x`, whose rows are those of `rows`.
Epoch run_epoch(const Tensor& rows, std::size_t ranks, std::size_t batch, std::string_view rest) {
  const Scratch scratch;
  save_tensor(rows, scratch.path("x.npy"));
  const Program program = Program::parse(fmt::format(R"(
devices: {{cpu: {}}}
datasets: {{rows: {{batch: {}, fields: {{x: {{file: x.npy, dtype: f64, shape: [2]}}}}}}}}
run: [{{graph: main, epochs: 1}}]
dataset: rows
variables: [{{name: kept, device: all, dtype: f64, shape: [1], value: 0}}]
nodes:
  - {{name: x, op: Batch, device: all, field: x}}{})",
                                                     ranks, batch, rest),
                                         scratch.path("test.yaml"));
  Epoch epoch;
  Runtime runtime(
      {.devices = program.devices(), .threads = 2, .log = [&](LogLevel, std::string_view text) {
         epoch.warnings.emplace_back(text);
       }});
  epoch.result = program.run(runtime).get();
  return epoch;
}

TEST_CASE("a metric is the mean over the rows, however far its node has reduced them") {
  std::mt19937 random(7);
  for (int round = 0; round < 12; ++round) {
    const auto rows = static_cast<std::int64_t>(1 + random() % 20);
    const std::size_t ranks = 1 + random() % 4;
    const std::size_t batch = 1 + random() % 9;
    CAPTURE(rows, ranks, batch);
    Tensor data(DType::f64, {rows, 2});
    double mean = 0;
    for (double& element : data.mutable_elements<double>()) {
      element = static_cast<double>(random() % 100);
      mean += element / static_cast<double>(2 * rows);
    }
    const Epoch epoch = run_epoch(data, ranks, batch, R"(
  - {name: each, op: ReduceMean, inputs: [x], axes: [-1], keepdims: false}
  - {name: own_mean, op: ReduceMean, inputs: [x]}
  - {name: down, op: ReduceMean, inputs: [each], axes: [0]}
  - {name: own_sum, op: ReduceSum, inputs: [each]}
  - {name: sum, op: AllReduce, inputs: [own_sum]}
  - {name: spread, op: AllReduce, inputs: [own_sum], reduce: mean}
  - {name: rows, op: BatchSize, dtype: f64}
  - {name: part, op: Div, inputs: [own_sum, rows]}
  - {name: parts, op: AllReduce, inputs: [part]}
  - {name: mean, op: Div, inputs: [sum, rows]}
  - {name: gathered, op: AllGather, inputs: [each]}
  - {name: of_gathered, op: ReduceMean, inputs: [gathered]}
  - {name: keep, op: Assign, variable: kept, inputs: [own_sum]}
  - {name: kept, op: Read, variable: kept}
  - {name: send, op: Send, device: cpu:0, inputs: [mean@cpu:0], to: cpu:0, key: k}
  - {name: got, op: Recv, device: cpu:0, from: cpu:0, key: k, dtype: f64, shape: [1]}
  - {name: shares, op: Div, inputs: [each, rows]}
  - {name: minus, op: Constant, dtype: f64, value: -1}
  - {name: inverse, op: Pow, inputs: [rows, minus]}
  - {name: scaled, op: Mul, inputs: [sum, inverse]}
  - {name: rate, op: Constant, device: all, dtype: f64, value: 0.25}
metrics: {a: each, b: own_mean, c: down, d: own_sum, e: sum, f: spread, g: part, h: parts, i: mean,
          j: mean@cpu:0, k: gathered, l: of_gathered, m: kept, n: got, o: shares,
          p: scaled, rate: rate})");
    for (const char name : std::string_view("abcdefghijklmnop")) {
      CAPTURE(name);
      CHECK(std::abs(metric(epoch.result, std::string("main_") + name) - mean) < 1e-9);
    }
    CHECK(metric(epoch.result, "main_rate") == 0.25);
    CHECK(epoch.warnings.empty());
  }
}

TEST_CASE("a sum that a constant may have made a mean is refused as a metric") {
  const Tensor rows = Tensor::of<double>({2, 2}, {1, 2, 3, 4});
  const auto run = [&](std::string_view op, double constant) {
    return run_epoch(rows, 2, 8,
                     fmt::format(R"(
  - {{name: sum, op: ReduceSum, inputs: [x]}}
  - {{name: fixed, op: Constant, dtype: f64, value: {}}}
  - {{name: loss, op: {}, inputs: [sum, fixed]}}
metrics: {{loss: loss}})",
                                 constant, op));
  };
  for (const double count : {8, 4}) {
    check_error(status_of([&] { run("Div", count); }), Code::invalid_argument, {"BatchSize"});
  }
  check_error(status_of([&] { run("Mul", 0.125); }), Code::invalid_argument, {"\"loss\""});
  CHECK(metric(run("Div", 10).result, "main_loss") == 0.5);
  CHECK(metric(run("Mul", 0.5).result, "main_loss") == 2.5);
}

bool has_warned(const Epoch& epoch, std::string_view words) {
  return std::ranges::any_of(epoch.warnings, [&](const std::string& warning) {
    return warning.find(words) != std::string::npos;
  });
}

TEST_CASE("a metric that turns NaN is reported once, with its step") {
  const Epoch epoch = run_epoch(Tensor::of<double>({4, 2}, {1, 1, 1, 1, 1, -1, -1, 1}), 1, 1, R"(
  - {name: root, op: Sqrt, inputs: [x]}
metrics: {root: root})");
  CHECK(epoch.warnings.size() == 1);
  CHECK(has_warned(epoch, "\"main_root\" turned NaN at step 3"));
}

TEST_CASE("the mean of an empty share is reported with its node and its step") {
  const Tensor rows = Tensor::of<double>({3, 2}, {1, 2, 3, 4, 5, 6});
  const std::string_view means = R"(
  - {name: own, op: ReduceMean, inputs: [x]}
  - {name: loss, op: AllReduce, inputs: [own], reduce: mean}
metrics: {loss: loss})";
  const Epoch epoch = run_epoch(rows, 2, 2, means);
  CHECK(has_warned(epoch, "ReduceMean \"own\": step 2 of graph \"main\" has 1 row for 2 ranks"));
  CHECK(has_warned(epoch, "turned NaN at step 2 of graph \"main\", whose batch has fewer rows"));
  CHECK(run_epoch(rows, 3, 3, means).warnings.empty());
}

}  // namespace
}  // namespace rondo::test
