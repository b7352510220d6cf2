// A transformer's ops on card 0, in microseconds each, with the fewest bytes that each must move.
// It makes no call to CUDA, and so runs on a simulated card too.
//
//   rondo-benchmark-gpu-ops SECONDS TOKENS WIDTH VOCABULARY

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "figures.hpp"
#include "rondo/runtime.hpp"

namespace {

using namespace rondo;
using namespace rondo::benchmarks;

// A run holds this many of the op, on different inputs. So the compiler cannot share them, the
// inputs do not stay in the card's cache, and they divide the cost of starting the run.
constexpr int ops_a_run = 8;
// The card has the next run queued while the host hears of the end of the last.
constexpr std::size_t runs_in_flight = 3;

using Inputs = std::vector<ValueRef>;

struct Operand {
  Integers shape;
  /// Whether all the ops of a run read the same one, as they would a layer's weights.
  bool is_shared = false;
  /// If not 0, it holds indices below this.
  std::int64_t rows = 0;
};

struct Workload {
  std::string name;
  std::vector<Operand> operands;
  /// The elements read and those written. 0 for an op that arithmetic bounds.
  std::int64_t elements = 0;
  std::function<ValueRef(GraphBuilder&, const Inputs&)> add;
};

auto one_op(const std::string& op, const Attributes& attributes = {}) {
  return [=](GraphBuilder& builder, const Inputs& inputs) {
    return builder.add({.op = op, .inputs = inputs, .attributes = attributes});
  };
}

ValueRef add_swiglu(GraphBuilder& builder, const Inputs& inputs) {
  const ValueRef gate = builder.add({.op = "Sigmoid", .inputs = {inputs[0]}});
  const ValueRef silu = builder.add({.op = "Mul", .inputs = {inputs[0], gate}});
  return builder.add({.op = "Mul", .inputs = {silu, inputs[1]}});
}

ValueRef add_dense_layer(GraphBuilder& builder, const Inputs& inputs) {
  return builder.add({.op = "Relu", .inputs = {builder.add({.op = "Gemm", .inputs = inputs})}});
}

std::vector<Workload> workloads(std::int64_t tokens, std::int64_t width, std::int64_t vocabulary) {
  const Operand x{{tokens, width}};
  const Operand row{{width}, true};
  const Operand weights{{width, width}, true};
  const Operand table{{vocabulary, width}, true};
  const Operand indices{{tokens}, false, vocabulary};
  const std::int64_t count = tokens * width;
  return {{"softmax", {x}, 2 * count, one_op("Softmax")},
          {"layer norm", {x, row, row}, 2 * count, one_op("LayerNormalization")},
          {"row sum", {x}, count, one_op("ReduceSum", {{"axes", Integers{1}}})},
          {"column sum", {x}, count, one_op("ReduceSum", {{"axes", Integers{0}}})},
          {"arg-max", {x}, count, one_op("ArgMax", {{"axis", std::int64_t{1}}})},
          {"transpose", {x}, 2 * count, one_op("Transpose")},
          {"GatherGrad", {x, table, indices}, count + vocabulary * width, one_op("GatherGrad")},
          {"fused chain", {x, x}, 3 * count, add_swiglu},
          {"product, bias, Relu", {x, weights, row}, 0, add_dense_layer}};
}

// Each run draws other numbers.
Tensor random_on_card(Runtime& runtime, const Operand& operand, DType dtype) {
  GraphBuilder builder(runtime.devices());
  if (operand.rows == 0) {
    builder.output(builder.add(
        {.op = "RandomNormal", .attributes = {{"dtype", dtype}, {"shape", operand.shape}}}));
  } else {
    const ValueRef drawn = builder.add(
        {.op = "RandomUniform",
         .attributes = {{"shape", operand.shape}, {"high", static_cast<double>(operand.rows)}}});
    builder.output(
        builder.add({.op = "Cast", .inputs = {drawn}, .attributes = {{"to", DType::i64}}}));
  }
  return runtime.run(std::move(builder).build(), {}, {.keeps_on_gpu = true}).get()[0][0].tensor;
}

double seconds_an_op(Runtime& runtime, const Workload& workload, DType dtype, const Round& round) {
  GraphBuilder builder(runtime.devices());
  Tensors feeds;
  Inputs inputs(workload.operands.size());
  for (int op = 0; op < ops_a_run; ++op) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const Operand& operand = workload.operands[index];
      if (op > 0 && operand.is_shared) continue;
      const DType fed = feeds.emplace_back(random_on_card(runtime, operand, dtype)).dtype();
      inputs[index] =
          builder.add({.op = "Input", .attributes = {{"dtype", fed}, {"shape", operand.shape}}});
    }
    builder.output(workload.add(builder, inputs));
  }
  const Graph graph = std::move(builder).build();

  std::deque<Future<Outputs>> runs;
  const auto wait_for_oldest = [&] {
    runs.front().get();
    runs.pop_front();
  };
  const auto run = [&] {
    runs.push_back(runtime.run(graph, feeds, {.keeps_on_gpu = true}));
    if (runs.size() == runs_in_flight) wait_for_oldest();
  };
  // The first runs plan, load kernels and take memory from the card.
  for (std::size_t each = 0; each < 2 * runs_in_flight; ++each) run();
  const double seconds = seconds_a_call(round.time, run);
  while (!runs.empty()) wait_for_oldest();
  return seconds / ops_a_run;
}

// One op's failure leaves the figures of the others.
void time_ops(const Round& round) {
  require(round.sizes.size() == 3, "give the seconds, the tokens, the width and the vocabulary");
  const auto size = [&](std::size_t index) {
    return static_cast<std::int64_t>(round.sizes[index]);
  };
  Runtime runtime({.devices = Group("all", {gpu(0)})});
  bool has_failed = false;
  for (const Workload& workload : workloads(size(0), size(1), size(2))) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const std::string name = fmt::format("{} {}", workload.name, name_of(dtype));
      try {
        report(name, "Rondo", 1e6 * seconds_an_op(runtime, workload, dtype, round));
        const double bytes =
            static_cast<double>(workload.elements) * static_cast<double>(size_of(dtype));
        if (bytes > 0) report(name, "bytes", bytes);
      } catch (const Error& error) {
        fmt::print(stderr, "FAIL {}: {}\n", name, error.what());
        has_failed = true;
      }
    }
  }
  require(!has_failed, "some ops have failed");
}

}  // namespace

int main(int count, char** words) { return play_round(count, words, time_ops); }
