// A .npy file holds bf16 as f32.
#include "programs.hpp"
#include "rondo/tensor_file.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

TEST_CASE("a saved bf16 tensor serves wherever a program takes bf16, and nothing is rounded") {
  const Scratch scratch;
  const std::string file = scratch.path("x.npy");
  const std::string text = "params: {file: " + file + R"(}
devices: {cpu: 1}
variables: [{name: v, dtype: bf16, value: {file: $file}}]
datasets: {rows: {batch: 2, fields: {f: {file: $file, dtype: bf16, shape: []}}}}
dataset: rows
nodes:
  - {name: a, op: Read, variable: v}
  - {name: b, op: Constant, dtype: bf16, value: {file: $file}}
  - {name: c, op: Input, dtype: bf16, shape: [2]}
  - {name: d, op: Batch, field: f}
  - {name: all, op: Concat, axis: 0, inputs: [a, b, c, d@cpu:0], device: "cpu:0"}
outputs: [all]
run: [{graph: main, epochs: 1}]
)";
  save_tensor(Tensor::of<BF16>({2}, {BF16(0.5), BF16(-768)}), file);
  CHECK(numbers(run(parse(text), {.inputs = {{"c", load_tensor(file)}}}), "all") ==
        Numbers{0.5, -768, 0.5, -768, 0.5, -768, 0.5, -768});
  save_tensor(Tensor::of<float>({2}, {0.5F, 0.1F}), file);
  check_error(load_status(text), Code::invalid_argument, {"holds f32[2]", "bf16"});
}

}  // namespace
}  // namespace rondo::test
