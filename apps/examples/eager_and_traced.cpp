// One piece of code, called op by op and replayed as one planned graph, on the parallel device.
#include <iostream>
#include <rondo/rondo.hpp>

int main() try {
  using rondo::Tensor, rondo::Value;
  rondo::Runtime runtime({.cpus = 2});
  rondo::ParallelDevice parallel(runtime.devices());
  const Value w = runtime.value(Tensor::of<float>({2}, {1, 10}));
  const Value x = parallel.pack({runtime.value(Tensor::of<float>({2}, {1, 2})),
                                 runtime.value(Tensor::of<float>({2}, {3, 4}))});

  const auto layer = [&](const Value& input) { return all_reduce(matmul(input, w)); };
  const auto traced = runtime.function(layer);

  // Both calls return at once. Only `get` waits.
  const rondo::Scope on_all(parallel);
  const Value eager = layer(x);
  const Value replayed = traced(x);
  std::cout << eager.get(0).elements<float>()[0] << ' ' << replayed.get(1).elements<float>()[0]
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
