// What the compiler makes of chains, optimisers and slices, on f32 tensors of 64 MiB. Each is
// written op by op, as a traced function.

#include <array>
#include <cmath>
#include <utility>

#include "large_tensor.hpp"
#include "pair.hpp"
#include "rondo/rondo.hpp"

namespace {

using namespace rondo;
using namespace rondo::benchmarks;

constexpr std::int64_t fused_elements = std::int64_t{16} << 20;

Variable filled_variable(const std::string& name, const Shape& shape) {
  return Variable(
      {.name = name, .placement = cpu(0), .shapes = {shape}, .values = {Tensor::scalar(1.0F)}});
}

// The result is looked at through a slice, since a large one would be copied for the host.
float last_of(const Value& value) {
  return slice(value, {-1}, {INT64_MAX}).get().elements<float>()[0];
}

void time_chain(Runtime& runtime, const Round& round) {
  const Value x = read(runtime, filled_variable("x", {fused_elements}));
  const auto one = runtime.function([](const Value& in) { return in * 3; });
  const auto ten = runtime.function([](const Value& in) {
    return -abs(minimum(relu((maximum(in * 3 + 1, in) - 2) * in), 5) + 4);
  });
  report("ten ops", "limit", 1e3 * seconds_a_call(round.time, [&] {
                               require(last_of(one(x)) == 3, "one op is wrong");
                             }));
  report("ten ops", "Rondo", 1e3 * seconds_a_call(round.time, [&] {
                               require(last_of(ten(x)) == -6, "ten ops are wrong");
                             }));
}

// The pass only reads the gradient, and reads and writes the others.
RONDO_WIDEST_VECTORS void pass_over(const float* gradient, float* weight, float* mean,
                                    float* square, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    weight[index] += gradient[index];
    mean[index] += gradient[index];
    square[index] += gradient[index];
  }
}

void time_adam(Runtime& runtime, const Round& round) {
  const Value gradient = read(runtime, filled_variable("gradient", {fused_elements}));
  const Variable weight = filled_variable("weight", {fused_elements});
  const Variable mean = filled_variable("mean", {fused_elements});
  const Variable square = filled_variable("square", {fused_elements});
  const auto step = runtime.function([&](const Value& g) {
    const Value m = read(runtime, mean) * 0.9 + g * 0.1;
    const Value v = read(runtime, square) * 0.999 + g * g * 0.001;
    assign(mean, m);
    assign(square, v);
    assign_sub(weight, m / (sqrt(v) + 1e-8) * 0.001);
    return Values{};
  });
  float before = 1;
  report("Adam", "Rondo", 1e3 * seconds_a_call(round.time, [&] {
                            step(gradient);
                            const float now = last_of(read(runtime, weight));
                            require(std::abs(std::exchange(before, now) - now - 0.001F) < 1e-5F,
                                    "a step is wrong");
                          }));

  std::array arrays{ones(fused_elements), ones(fused_elements), ones(fused_elements),
                    ones(fused_elements)};
  report("Adam", "limit", 1e3 * seconds_a_pair(round.time, [&](std::size_t side) {
                            const auto half = [&](std::size_t array) {
                              return arrays[array].mutable_elements<float>().data() +
                                     side * fused_elements / 2;
                            };
                            pass_over(half(0), half(1), half(2), half(3), fused_elements / 2);
                          }));
}

void time_append(Runtime& runtime, const Round& round) {
  constexpr std::int64_t width = 1024;
  const Value row = runtime.value(Tensor::of<float>({1, width}, std::vector<float>(width, 2)));
  const Value at = runtime.value(Tensor::scalar(std::int64_t{3}));
  for (const std::int64_t rows : {fused_elements / width, std::int64_t{4}}) {
    const Variable cache = filled_variable("cache", {rows, width});
    const auto append = runtime.function([&](const Value& part, const Value& place) {
      call_op("AssignSlice", {part, place}, {{"variable", cache}});
      return reduce_sum(
          call_op("Slice", {read(runtime, cache), place + 1}, {{"starts", Integers{0}}})[0]);
    });
    report("append", rows == 4 ? "limit" : "Rondo", 1e3 * seconds_a_call(round.time, [&] {
                                                      const Tensor sum = append(row, at).get();
                                                      require(sum.elements<float>()[0] == 5 * width,
                                                              "a sum of rows is wrong");
                                                    }));
  }
}

void time_fusion(const Round& round) {
  Runtime runtime({.cpus = 1, .threads = 2});
  time_chain(runtime, round);
  time_adam(runtime, round);
  time_append(runtime, round);
}

}  // namespace

int main(int count, char** words) { return play_round(count, words, time_fusion); }
