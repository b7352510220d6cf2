// The ops that backward passes use. They are also checked as gradients, in gradient_test.cpp.
#include "support/catch.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

Tensor like(const Shape& shape) { return Random(1).tensor(DType::boolean, shape); }

TEST_CASE("an op takes a shape from an input of any dtype") {
  const Tensor x = tensor_of(DType::i16, {2, 3}, {1, 2, 3, 10, 20, 30});
  check_elements(run_op("SumLike", {x, like({3})}), {3}, {11, 22, 33});
  check_elements(run_op("SumLike", {x, like({2, 1})}), {2, 1}, {6, 60});
  check_elements(run_op("ReshapeLike", {x, like({6})}), {6}, numbers_of(x));
  check_elements(run_op("ExpandLike", {x, like({1, 2, 3})}), {1, 2, 3}, numbers_of(x));
  check_elements(run_op("Unsqueeze", {x}, {{"axes", Integers{-1, 1}}}), {2, 1, 3, 1},
                 numbers_of(x));
  check_elements(run_op("Size", {x}), {}, {6});
}

TEST_CASE("sums of f16 that a backward pass makes do not stall") {
  const Tensor ones = tensor_of(DType::f16, {4096}, Numbers(4096, 1));
  check_elements(run_op("SumLike", {ones, like({})}), {}, {4096});
  const Tensor indices = tensor_of(DType::i32, {4096}, Numbers(4096, -1));
  check_elements(run_op("GatherGrad", {ones, like({2}), indices}), {2}, {0, 4096});
}

TEST_CASE("a shape that does not fit is refused, and shown") {
  const Tensor x = Random(2).tensor(DType::f32, {2, 3});
  const auto check = [](std::string_view op, const Tensors& inputs, std::string_view word,
                        const Attributes& attributes = {}) {
    INFO(op);
    check_error(status_of([&] { run_op(op, inputs, attributes); }), Code::invalid_argument, {word});
  };
  check("ExpandLike", {x, like({3})}, "[3]");
  check("SumLike", {x, like({2})}, "[2]");
  check("ReshapeLike", {x, like({5})}, "[5]");
  check("SplitLike", {x, like({1, 3})}, "add up to 1");
  check("SplitLike", {x, like({2, 2})}, "[2,2]");
  check("ShardGrad", {x, like({4, 3})}, "[4,3]");
  check("Unsqueeze", {x}, "twice", {{"axes", Integers{3, -1}}});
  const Tensor indices = tensor_of(DType::i64, {2}, {0, 4});
  check_error(status_of([&] { run_op("GatherGrad", {x, like({4, 3}), indices}); }),
              Code::out_of_range, {"4"});
}

}  // namespace
}  // namespace rondo::test
