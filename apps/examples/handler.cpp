// A handler that runs matrix products in bf16, with no change to the code that calls them.
#include <iostream>
#include <rondo/rondo.hpp>

class MixedPrecision : public rondo::Handler {
 public:
  rondo::Values call(rondo::OpCall call, const rondo::Next& next) override {
    if (call.op != "MatMul") return next(std::move(call));
    const rondo::DType wide = call.inputs[0].type().dtype;
    for (rondo::Value& input : call.inputs) input = cast(input, rondo::DType::bf16);
    return {cast(next(std::move(call))[0], wide)};
  }
};

int main() try {
  rondo::Runtime runtime;
  const rondo::Value x = runtime.value(rondo::Tensor::of<float>({2}, {1, 257}));
  const auto model = [&] { return (matmul(x, x) + 1).get().elements<float>()[0]; };

  std::cout << model() << ' ';
  MixedPrecision mixed;
  const rondo::Scope scope(mixed);
  std::cout << model() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
