// These read the data of Debian's dataset-fashion-mnist.
#include <algorithm>
#include <cmath>

#include "programs.hpp"

namespace rondo::test {
namespace {

ProgramResult train(Params params, std::size_t threads = 2) {
  params.emplace_back("show_weights", "1");
  return run(Program::load(RONDO_SOURCE_DIR "/config/fashion_mnist.yaml", {.params = params}), {},
             threads);
}

double largest_difference(const Tensor& left, const Tensor& right) {
  REQUIRE(left.type() == right.type());
  double largest = 0;
  for (std::size_t index = 0; index < left.elements<float>().size(); ++index) {
    const double difference =
        std::abs(left.elements<float>()[index] - right.elements<float>()[index]);
    largest = std::isnan(difference) ? HUGE_VAL : std::max(largest, difference);
  }
  return largest;
}

TEST_CASE("replicas hold the same bits, whatever the number of threads") {
  const Params params{{"ranks", "3"}, {"steps", "20"}, {"algorithm", GENERATE("ring", "direct")}};
  const ProgramResult one = train(params, 1);
  const ProgramResult two = train(params, 2);
  REQUIRE(one.outputs.size() == 6);
  for (const NamedOutput& weights : one.outputs) {
    CAPTURE(weights.name);
    REQUIRE(weights.components.size() == 3);
    for (std::size_t rank = 0; rank < 3; ++rank) {
      CHECK(same_bits(weights.components[rank].tensor, weights.components[0].tensor));
      CHECK(same_bits(output(two, weights.name)[rank].tensor, weights.components[0].tensor));
    }
  }
}

TEST_CASE("uneven and empty shards give one rank's weights, to rounding") {
  const auto [ranks, batch] = GENERATE(std::pair{"3", "128"}, std::pair{"8", "5"});
  const Params common{{"steps", "20"}, {"batch", batch}, {"lr", "0.05"}};
  const auto with = [&](std::string name, std::string value) {
    Params params = common;
    params.emplace_back(std::move(name), std::move(value));
    return train(params);
  };
  const ProgramResult start = with("steps", "0");
  const ProgramResult alone = with("ranks", "1");
  const ProgramResult shared = with("ranks", ranks);
  REQUIRE(alone.outputs.size() == 6);
  for (const NamedOutput& weights : alone.outputs) {
    CAPTURE(weights.name);
    const Tensor& expected = weights.components[0].tensor;
    CHECK(largest_difference(output(start, weights.name)[0].tensor, expected) > 1e-3);
    CHECK(largest_difference(output(shared, weights.name)[0].tensor, expected) < 1e-5);
  }
}

TEST_CASE("one epoch classifies most of the test set") {
  const ProgramResult result = train({{"epochs", "1"}});
  CHECK(metric(result, "test_accuracy") > 0.8);
  CHECK(metric(result, "test_accuracy") < 0.9);
  CHECK(metric(result, "train_loss") < 0.8);
}

}  // namespace
}  // namespace rondo::test
