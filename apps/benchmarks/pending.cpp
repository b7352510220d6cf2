// Times an instance as more of them are pending at once: one rank starts all its runs, each of
// which waits, and then the other starts its own. A cost that grew with the number would show as a
// ratio above 1.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "rondo/rondo.hpp"

namespace {

constexpr std::size_t rounds = 9;
constexpr std::array<std::size_t, 3> counts{1'000, 10'000, 100'000};

rondo::Graph member(const rondo::Group& group, int device) {
  rondo::GraphBuilder builder(group);
  const rondo::ValueRef one = builder.add(
      {.name = "one",
       .op = "Constant",
       .attributes = {{"dtype", rondo::DType::f32}, {"value", rondo::Tensor::scalar(1.F)}},
       .placement = rondo::cpu(device)});
  builder.add({.name = "sum",
               .op = "AllReduce",
               .inputs = {one},
               .attributes = {{"group", group}, {"key", "sum"}}});
  return std::move(builder).build();
}

double microseconds_an_instance(std::size_t count) {
  rondo::Runtime runtime({.cpus = 2});
  const std::array graphs{member(runtime.devices(), 0), member(runtime.devices(), 1)};
  std::vector<rondo::Future<rondo::Outputs>> runs;
  const auto start = std::chrono::steady_clock::now();
  for (const rondo::Graph& graph : graphs) {
    for (std::size_t use = 0; use < count; ++use) runs.push_back(runtime.run(graph));
  }
  for (const auto& run : runs) run.get();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
             .count() /
         static_cast<double>(count);
}

}  // namespace

int main() try {
  std::array<std::array<double, rounds>, counts.size()> times{};
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t size = 0; size < counts.size(); ++size) {
      times[size][round] = microseconds_an_instance(counts[size]);
    }
  }
  fmt::print("pending  us each  ratio to the first\n");
  for (std::size_t size = 0; size < counts.size(); ++size) {
    std::ranges::sort(times[size]);
    const double median = times[size][rounds / 2];
    fmt::print("{:7} {:8.2f} {:6.2f}\n", counts[size], median, median / times[0][rounds / 2]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
