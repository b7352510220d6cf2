// Plain C++ as the nodes of a graph, and as one task whose future is chained.
#include <iostream>
#include <rondo/rondo.hpp>

int main() try {
  rondo::Runtime runtime({.cpus = 2});
  int source = 0;
  int left = 0;
  int right = 0;

  // The two in the middle may run side by side.
  rondo::GraphBuilder builder(runtime.devices());
  const auto first = builder.add({.task = [&] { source += 1; }});
  const auto one = builder.add({.task = [&] { left = source * 10; }, .after = {first}});
  const auto other = builder.add({.task = [&] { right = source * 100; }, .after = {first}});
  builder.add({.task = [&] { std::cout << left + right << ' '; }, .after = {one, other}});
  const rondo::Graph graph = std::move(builder).build();
  for (int run = 0; run < 3; ++run) runtime.run(graph).get();

  const rondo::Future<int> answer = runtime.submit(rondo::cpu(1), [] { return 6; });
  std::cout << answer.then([](int number) { return number * 7; }).get() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
