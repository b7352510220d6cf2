#include <bit>
#include <deque>
#include <numeric>
#include <random>

#include "collective/local_access.hpp"
#include "collective/streaming_copy.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"

namespace rondo {
namespace {

template <class T>
float pairwise_sum(std::span<const std::vector<T>> inputs, std::size_t index) {
  if (inputs.size() == 1) return static_cast<float>(inputs[0][index]);
  const std::size_t left = std::bit_floor(inputs.size() - 1);
  return pairwise_sum(inputs.first(left), index) + pairwise_sum(inputs.subspan(left), index);
}

template <class T>
void check_pairwise_sum(std::mt19937& random, DType dtype, std::size_t ranks) {
  const Combiner combiner(dtype, Reduce::sum, ranks, Order::pairwise);
  const std::size_t count = 1 + random() % (2 * static_cast<std::size_t>(combiner.block()));
  std::vector inputs(ranks, std::vector<T>(count));
  std::vector<Combiner::Term> terms;
  for (std::vector<T>& input : inputs) {
    for (T& element : input)
      element = static_cast<T>(static_cast<float>(random() % 2001) / 7 - 143);
    terms.push_back({reinterpret_cast<const std::byte*>(input.data())});
  }
  std::vector<T> expected(count);
  for (std::size_t index = 0; index < count; ++index)
    expected[index] = static_cast<T>(pairwise_sum<T>(inputs, index));
  T* const in_place = inputs[random() % ranks].data();
  combiner.combine(terms, reinterpret_cast<std::byte*>(in_place), true, std::ssize(expected));
  INFO(ranks << " ranks, " << count << " elements");
  CHECK(std::memcmp(in_place, expected.data(), count * sizeof(T)) == 0);
}

TEST_CASE("a sum of many ranks has the bits of the pairwise tree, in short blocks and long") {
  std::mt19937 random(1);
  for (const std::size_t ranks : {4U, 31U, 32U, 33U, 63U, 64U, 65U, 127U, 129U}) {
    check_pairwise_sum<float>(random, DType::f32, ranks);
    check_pairwise_sum<F16>(random, DType::f16, ranks);
  }
}

TEST_CASE("a streaming copy writes its bytes and no others, at any alignment") {
  std::mt19937 random(2);
  std::vector<std::byte> source(400);
  for (int trial = 0; trial < 500; ++trial) {
    for (std::byte& each : source) each = static_cast<std::byte>(1 + random() % 255);
    const std::size_t from = random() % 64;
    const std::size_t to = random() % 64;
    const std::size_t bytes = random() % 300;
    std::vector<std::byte> copied(source.size());
    std::vector<std::byte> expected(source.size());
    std::memcpy(&expected[to], &source[from], bytes);
    streaming_copy(&copied[to], &source[from], bytes);
    end_streaming();
    REQUIRE((copied == expected));
  }
}

TEST_CASE("every rank gets the sum when the results go past the caches") {
  constexpr int ranks = 1100;
  constexpr int count = 2301;
  Runtime runtime({.cpus = ranks, .threads = 2});
  Tensors inputs;
  for (int rank = 0; rank < ranks; ++rank) {
    const auto elements = inputs.emplace_back(DType::i32, Shape{count}).mutable_elements<int>();
    std::iota(elements.begin(), elements.end(), rank);
  }
  std::vector<int> expected(count);
  for (int& sum : expected)
    sum = ranks * (ranks - 1) / 2 + ranks * static_cast<int>(&sum - expected.data());
  test::Sketch sketch(runtime.devices());
  const ValueRef sums = sketch.op("AllReduce", {sketch.constants(runtime.devices(), inputs)});
  const Outputs outputs = runtime.run(sketch.finish({sums})).get();
  CHECK(std::ranges::count_if(outputs[0], [&](const Component& each) {
          return std::ranges::equal(each.tensor.elements<int>(), expected);
        }) == ranks);
}

TEST_CASE("a fold reads long runs of each input, however many ranks there are") {
  constexpr std::int64_t count = 8192;
  constexpr std::int64_t least_run = 2048;
  const CollectiveCall call{.kind = CollectiveKind::all_reduce};
  const Tensor input(DType::f32, {count});
  std::deque<Member> members(GENERATE(100U, 4000U));
  std::vector<Member*> participants;
  for (Member& member : members) {
    member.call = &call;
    member.input = input;
    participants.push_back(&member);
  }
  struct Counting final : Splitter {
    void for_each(std::int64_t given, FunctionRef<void(std::int64_t)> /*body*/) override {
      ranges = given;
    }
    std::int64_t ranges = 0;
  } threads;
  LocalAccess access;
  access.use(threads);
  access.open(participants, pairwise_all_reduce);
  access.perform(0, 0, {.action = Step::Action::fold_all, .count = count});
  CHECK(access.combiner().block() >= least_run);
  CHECK(threads.ranges >= 2);
  CHECK(count / threads.ranges >= least_run);
}

}  // namespace
}  // namespace rondo
