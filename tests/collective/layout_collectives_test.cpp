// The collectives that cut, join and move rows, each beside a plain loop.

#include <algorithm>
#include <numeric>

#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/op_harness.hpp"

namespace rondo {
namespace {

using test::Numbers;
using test::Random;
using test::Sketch;

constexpr int rounds = 60;

// Inputs of one dtype and width, whose sums are exact in every dtype.
struct Case {
  Case(Random& random, bool ragged) : width(random.integer(0, 5)) {
    do {
      dtype = all_dtypes[random.integer(0, all_dtypes.size() - 1)];
    } while (dtype == DType::boolean);
    const std::int64_t rows = random.integer(0, 40);
    for (std::int64_t rank = random.integer(1, 7); rank > 0; --rank) {
      const Shape shape{ragged ? random.integer(0, 12) : rows, width};
      Numbers numbers(shape[0] * width);
      for (auto& number : numbers) number = random.integer(0, 15);
      inputs.push_back(test::tensor_of(dtype, shape, numbers));
    }
  }

  [[nodiscard]] std::int64_t ranks() const { return std::ssize(inputs); }

  Outputs run(const std::string& op, const Attributes& attributes = {},
              const Tensors& lengths = {}) const {
    Runtime runtime = Engine::wrap(
        std::make_shared<Engine>(RuntimeOptions{.cpus = inputs.size()}, nullptr,
                                 CollectiveTuning{.segment_bytes = 40, .least_slice_bytes = 24}));
    Sketch graph(runtime.devices());
    const ValueRef given = graph.constants(runtime.devices(), inputs);
    // A copy that nothing else holds may be written over.
    std::vector arguments{width % 2 == 0 ? given : graph.op("Max", {given, given})};
    if (!lengths.empty()) arguments.push_back(graph.constants(runtime.devices(), lengths));
    const ValueRef result = graph.op(op, arguments, attributes);
    if (op == "AllToAll") return runtime.run(graph.finish({result, {result.node, 1}})).get();
    return runtime.run(graph.finish({result})).get();
  }

  void append_rows(Numbers& to, const Numbers& from, std::int64_t first, std::int64_t count) const {
    to.insert(to.end(), from.begin() + first * width, from.begin() + (first + count) * width);
  }

  std::int64_t width;
  DType dtype{};
  Tensors inputs;
};

std::vector<std::int64_t> even_cut(std::int64_t rows, std::int64_t ranks) {
  std::vector<std::int64_t> lengths(ranks);
  for (std::int64_t row = 0; row < rows; ++row) ++lengths[row % ranks];
  return lengths;
}

std::int64_t rows_before(const std::vector<std::int64_t>& lengths, std::int64_t rank) {
  return std::accumulate(lengths.begin(), lengths.begin() + rank, std::int64_t{0});
}

TEST_CASE("AllGather joins ragged inputs in rank order") {
  Random random(1);
  for (int round = 0; round < rounds; ++round) {
    const Case given(random, true);
    Numbers joined;
    std::int64_t rows = 0;
    for (const Tensor& input : given.inputs) {
      given.append_rows(joined, test::numbers_of(input), 0, input.shape()[0]);
      rows += input.shape()[0];
    }
    const Outputs outputs = given.run("AllGather");
    for (const Component& each : outputs[0]) {
      test::check_elements(each.tensor, {rows, given.width}, joined);
    }
  }
}

TEST_CASE("ReduceScatter gives each rank its part of the reduction") {
  Random random(2);
  for (int round = 0; round < rounds; ++round) {
    const Case given(random, false);
    const bool sums = round % 2 == 0;
    Numbers total(given.inputs[0].count());
    for (const Tensor& input : given.inputs) {
      std::ranges::transform(
          total, test::numbers_of(input), total.begin(),
          [&](auto left, auto right) { return sums ? left + right : std::max(left, right); });
    }
    const auto lengths = even_cut(given.inputs[0].shape()[0], given.ranks());
    const Outputs outputs = given.run("ReduceScatter", {{"reduce", sums ? "sum" : "max"}});
    for (std::int64_t rank = 0; rank < given.ranks(); ++rank) {
      Numbers part;
      given.append_rows(part, total, rows_before(lengths, rank), lengths[rank]);
      test::check_elements(outputs[0][rank].tensor, {lengths[rank], given.width}, part);
    }
  }
}

TEST_CASE("AllToAll cuts evenly or by the lengths given, and says what it received") {
  Random random(3);
  for (int round = 0; round < rounds; ++round) {
    const Case given(random, true);
    std::vector<std::vector<std::int64_t>> cuts;
    Tensors lengths;
    for (const Tensor& input : given.inputs) {
      auto& cut = cuts.emplace_back(even_cut(input.shape()[0], given.ranks()));
      if (round % 2 == 0) continue;
      for (auto& length : cut)
        cut[random.integer(0, given.ranks() - 1)] += std::exchange(length, 0);
      lengths.push_back(Tensor::of<std::int64_t>({given.ranks()}, cut));
    }
    const Outputs outputs = given.run("AllToAll", {}, lengths);
    for (std::int64_t rank = 0; rank < given.ranks(); ++rank) {
      Numbers joined;
      std::vector<std::int64_t> received;
      for (std::int64_t peer = 0; peer < given.ranks(); ++peer) {
        received.push_back(cuts[peer][rank]);
        given.append_rows(joined, test::numbers_of(given.inputs[peer]),
                          rows_before(cuts[peer], rank), received.back());
      }
      test::check_elements(outputs[0][rank].tensor,
                           {rows_before(received, given.ranks()), given.width}, joined);
      CHECK(test::values_of<std::int64_t>(outputs[1][rank].tensor) == received);
    }
  }
}

TEST_CASE("AllToAll refuses lengths that are negative or do not add up to the rows") {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  using Lengths = std::vector<std::int64_t>;
  const Lengths lengths =
      GENERATE_COPY(Lengths{1, 1, 2}, Lengths{4, -1, 0}, Lengths{most, most, 5});
  Runtime runtime({.cpus = 3});
  Sketch graph(runtime.devices());
  graph.op("AllToAll", {graph.constant(runtime.devices(), Tensor::of<float>({3}, {1, 2, 3})),
                        graph.constant(runtime.devices(), Tensor::of<std::int64_t>({3}, lengths))});
  test::check_error(runtime.run(graph.finish()).wait(), Code::invalid_argument,
                    {"cpu:0", "length"});
}

TEST_CASE("Shift takes any offset, and gives zeros past an end unless it wraps") {
  Random random(4);
  for (int round = 0; round < rounds; ++round) {
    const Case given(random, false);
    const std::int64_t offset = random.integer(-9, 9);
    const bool wraps = round % 2 == 0;
    const Outputs outputs = given.run("Shift", {{"offset", offset}, {"wrap", wraps}});
    for (std::int64_t rank = 0; rank < given.ranks(); ++rank) {
      const std::int64_t source = (rank - offset + 9 * given.ranks()) % given.ranks();
      Numbers expected = test::numbers_of(given.inputs[source]);
      if (!wraps && source != rank - offset) std::ranges::fill(expected, 0);
      test::check_elements(outputs[0][rank].tensor, given.inputs[0].shape(), expected);
    }
  }
}

TEST_CASE("Barrier gives each rank its own input, whatever the shapes") {
  Random random(5);
  for (int round = 0; round < rounds; ++round) {
    const Case given(random, true);
    const Outputs outputs = given.run("Barrier");
    CHECK(std::ranges::equal(outputs[0], given.inputs, same_bits, &Component::tensor));
  }
}

}  // namespace
}  // namespace rondo
