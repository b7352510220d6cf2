// An all-reduce on the caller's own memory, from one replica a device.
#include <iostream>
#include <rondo/rondo.hpp>
#include <vector>

int main() try {
  rondo::Runtime runtime({.cpus = 4});
  const auto step = [](rondo::Replica& self) {
    const auto rank = static_cast<float>(self.rank());
    std::vector<float> weights{rank, 10 * rank};
    std::vector<float> bias{100 * rank};

    // One instance for both vectors, with no copy. The wait parks a fiber, not a thread.
    self.all_reduce("gradient", {weights, bias}, rondo::Reduce::mean).get();
    if (self.rank() == 0) std::cout << weights[0] << ' ' << weights[1] << ' ' << bias[0] << '\n';
  };
  runtime.replicate(runtime.devices(), step).get();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
