// Backward passes on a GPU, against the CPU's.
#include "gpus.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

TEST_CASE("a GPU gives the CPU's gradients in 16 bits, and at a power's zero") {
  const DType dtype = GENERATE(DType::f16, DType::bf16, DType::f32);
  Runtime runtime = gpu_runtime({.devices = Group("all", {cpu(0), gpu(0)})});
  const auto gradients_on = [&](Device device) {
    Sketch sketch(runtime.devices());
    const auto given = [&](const Shape& shape, const Numbers& numbers) {
      return sketch.constant(device, tensor_of(dtype, shape, numbers));
    };
    const ValueRef x = given({1, 3}, {0, 2, 3});
    const ValueRef w = given({3, 2}, {1, 2, 3, -1, 0.5, 0});
    const ValueRef bias = given({2}, {1, -1});
    const ValueRef powers = sketch.op("Pow", {x, given({3}, {0, 2, 1})});
    const ValueRef logits = sketch.op("Gemm", {powers, w, bias}, {{"beta", 0.3}});
    const ValueRef label = sketch.constant(device, tensor_of(DType::i64, {1}, {1}));
    const ValueRef loss = sketch.op("SoftmaxCrossEntropy", {logits, label});
    return runtime.run(sketch.finish(sketch.add_gradients({loss, {x, w, bias}, given({}, {512})})))
        .get();
  };
  const Outputs expected = gradients_on(cpu(0));
  const Outputs found = gradients_on(gpu(0));
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const Tensor& wanted = expected[index][0].tensor;
    CHECK(found[index][0].tensor.dtype() == dtype);
    check_elements(found[index][0].tensor.to_host(), wanted.shape(), numbers_of(wanted),
                   8 * epsilon_of(dtype));
  }
}

}  // namespace
}  // namespace rondo::test
