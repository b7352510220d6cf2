// Data-parallel training: each member draws its own batch, and the gradients are summed.
#include <iomanip>
#include <iostream>
#include <rondo/rondo.hpp>

int main() try {
  using rondo::Tensor, rondo::Value;
  rondo::Runtime runtime({.cpus = 4});
  const Value truth = runtime.value(Tensor::of<float>({3}, {2, -3, 0.5}));
  const rondo::Variable weights({.name = "weights",
                                 .placement = runtime.devices(),
                                 .shapes = {{3}},
                                 .values = {Tensor::scalar(0.0F)}});
  const rondo::Optimizer sgd({weights}, {.kind = rondo::OptimizerKind::sgd, .rate = 0.1});

  const auto step = runtime.function([&](const Value& x, const Value& y) {
    rondo::Tape tape;
    const Value w = read(runtime, weights);
    const Value error = matmul(x, w) - y;
    sgd.step(tape.gradients(reduce_mean(error * error) / runtime.devices().size(), {w}));
  });

  rondo::ParallelDevice parallel(runtime.devices());
  const rondo::Scope on_all(parallel);
  for (int count = 0; count < 100; ++count) {
    const Value x = random_normal(runtime, {32, 3});
    step(x, matmul(x, truth));
  }

  const Tensor result = read(runtime, weights).get(0);
  std::cout << "learnt" << std::fixed << std::setprecision(2);
  for (const float weight : result.elements<float>()) std::cout << ' ' << weight;
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
