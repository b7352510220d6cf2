#include <algorithm>
#include <cmath>
#include <random>

#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/op_harness.hpp"

namespace rondo {
namespace {

using test::Sketch;

// Small segments and slices, so that short tensors take the long paths.
Runtime small_runtime(std::size_t ranks, std::size_t threads = 0) {
  return Engine::wrap(
      std::make_shared<Engine>(RuntimeOptions{.cpus = ranks, .threads = threads}, nullptr,
                               CollectiveTuning{.segment_bytes = 40, .least_slice_bytes = 24}));
}

template <class T>
constexpr bool is_half = std::is_same_v<T, F16> || std::is_same_v<T, BF16>;

// Floats are small powers of two or their sums, so that every order gives one exact answer.
Tensor random_input(std::mt19937_64& random, DType dtype, std::int64_t count) {
  Tensor tensor(dtype, {count});
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    constexpr std::array choices{1.0, -1.0, 2.0, 0.5, -2.0, 1.5};
    for (T& element : tensor.mutable_elements<T>()) {
      if constexpr (std::is_integral_v<T>) {
        element = static_cast<T>(std::is_same_v<T, bool> ? random() % 2 : random());
      } else {
        element = static_cast<T>(choices[random() % choices.size()]);
      }
    }
  });
  return tensor;
}

template <class T>
T serial_element(const Tensors& inputs, std::size_t index, const std::string& reduce) {
  using Total = std::conditional_t<is_half<T>, float, T>;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, Total>;
  auto total = static_cast<Total>(inputs[0].elements<T>()[index]);
  for (std::size_t rank = 1; rank < inputs.size(); ++rank) {
    const auto next = static_cast<Total>(inputs[rank].elements<T>()[index]);
    const Wrapping sum = static_cast<Wrapping>(total) + static_cast<Wrapping>(next);
    const Wrapping product = static_cast<Wrapping>(total) * static_cast<Wrapping>(next);
    if constexpr (std::is_integral_v<T>) {
      if (reduce.starts_with("bit_")) {
        total = static_cast<T>(reduce == "bit_and"  ? total & next
                               : reduce == "bit_or" ? total | next
                                                    : total ^ next);
        continue;
      }
    }
    total = reduce == "min"   ? std::min(total, next)
            : reduce == "max" ? std::max(total, next)
                              : static_cast<Total>(reduce == "prod" ? product : sum);
  }
  if constexpr (!std::is_integral_v<T>) {
    if (reduce == "mean") total /= static_cast<Total>(inputs.size());
  }
  return static_cast<T>(total);
}

Tensor serial_reduction(const Tensors& inputs, const std::string& reduce) {
  Tensor result(inputs[0].dtype(), inputs[0].shape());
  visit_dtype(result.dtype(), [&]<class T>(std::type_identity<T>) {
    std::size_t index = 0;
    for (T& element : result.mutable_elements<T>())
      element = serial_element<T>(inputs, index++, reduce);
  });
  return result;
}

// A constant's buffer is shared, so its result goes elsewhere; a copy's is written over.
std::vector<Component> run_collective(Runtime& runtime, const std::string& op,
                                      const Tensors& inputs, const Attributes& attributes,
                                      bool in_place) {
  Sketch graph(runtime.devices());
  ValueRef input = graph.constants(runtime.devices(), inputs);
  if (in_place) input = graph.op("Max", {input, input});
  return runtime.run(graph.finish({graph.op(op, {input}, attributes)})).get()[0];
}

bool all_are(const std::vector<Component>& output, const Tensor& expected) {
  return std::ranges::all_of(
      output, [&](const Component& each) { return same_bits(each.tensor, expected); });
}

TEST_CASE("every reduction of every dtype equals a serial loop, under each algorithm") {
  const std::size_t ranks = GENERATE(1, 2, 3, 8);
  std::mt19937_64 random(ranks);
  Runtime runtime = small_runtime(ranks);
  test::for_each_target([&] {
    for (const DType dtype : all_dtypes) {
      for (const std::string reduce :
           {"sum", "prod", "min", "max", "mean", "bit_and", "bit_or", "bit_xor"}) {
        if (reduce == "mean" && !is_float(dtype)) continue;
        if (reduce.starts_with("bit_") && is_float(dtype)) continue;
        for (const char* algorithm : {"ring", "direct", "auto"}) {
          constexpr std::array counts{0, 1, 2, 7, 67, 301, 9001};
          const int count = counts[random() % counts.size()];
          Tensors inputs;
          while (inputs.size() < ranks) inputs.push_back(random_input(random, dtype, count));
          INFO(ranks << " ranks, " << reduce << " of " << to_string(inputs[0].type()) << " by "
                     << algorithm);
          const Attributes attributes{{"reduce", reduce}, {"algorithm", algorithm}};
          CHECK(all_are(run_collective(runtime, "AllReduce", inputs, attributes, random() % 2 == 0),
                        serial_reduction(inputs, reduce)));
        }
      }
    }
  });
}

TEST_CASE(
    "rounded sums have the same bits on every rank and thread count, and direct has rank order") {
  std::mt19937_64 random(5);
  Tensors inputs;
  while (inputs.size() < 5) {
    for (float& element :
         inputs.emplace_back(DType::f32, Shape{600'011}).mutable_elements<float>()) {
      element =
          std::ldexp(static_cast<float>(random() % 2001) - 1000, static_cast<int>(random() % 30));
    }
  }
  Runtime one({.cpus = 5, .threads = 1});
  Runtime two({.cpus = 5, .threads = 2});
  const Attributes ring{{"algorithm", "ring"}};
  const Tensor by_ring = run_collective(one, "AllReduce", inputs, ring, false)[0].tensor;
  const Tensor serial = serial_reduction(inputs, "sum");
  CHECK(all_are(run_collective(two, "AllReduce", inputs, ring, true), by_ring));
  CHECK(all_are(run_collective(two, "AllReduce", inputs, {{"algorithm", "direct"}}, true), serial));
  CHECK_FALSE(same_bits(by_ring, serial));
}

TEST_CASE("a broadcast gives every rank the root's tensor") {
  const std::size_t ranks = GENERATE(1, 2, 5, 16);
  std::mt19937_64 random(ranks);
  Runtime runtime = small_runtime(ranks);
  for (std::size_t root = 0; root < ranks; ++root) {
    for (const int count : {0, 1, 333}) {
      const DType dtype = all_dtypes[random() % all_dtypes.size()];
      Tensors inputs;
      while (inputs.size() < ranks) inputs.push_back(random_input(random, dtype, count));
      const Attributes attributes{{"root", static_cast<std::int64_t>(root)}};
      CHECK(all_are(run_collective(runtime, "Broadcast", inputs, attributes, random() % 2 == 0),
                    inputs[root]));
    }
  }
}

TEST_CASE("collectives work over 1,024 ranks, on one thread and on two") {
  Runtime runtime = small_runtime(1024, GENERATE(1, 2));
  std::mt19937_64 random(9);
  Tensors inputs;
  while (inputs.size() < 1024) inputs.push_back(random_input(random, DType::i32, 130));
  const Tensor sum = serial_reduction(inputs, "sum");
  CHECK(all_are(run_collective(runtime, "AllReduce", inputs, {{"algorithm", "ring"}}, true), sum));
  CHECK(all_are(run_collective(runtime, "AllReduce", inputs, {}, false), sum));
  CHECK(
      all_are(run_collective(runtime, "Broadcast", inputs, {{"root", 1000}}, false), inputs[1000]));
}

}  // namespace
}  // namespace rondo
