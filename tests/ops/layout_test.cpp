#include <algorithm>
#include <numeric>

#include "ops/picking.hpp"
#include "support/catch.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

TEST_CASE("Reshape keeps the elements, and Shape gives the extents") {
  Random random(6);
  for_each_input(random, 0, [](const Tensor& input) {
    const Shape& shape = input.shape();
    check_elements(run_op("Reshape", {input}, {{"shape", Integers{1, -1}}}), {1, input.count()},
                   numbers_of(input));
    check_elements(run_op("Shape", {input}), {rank_of(shape)}, Numbers(shape.begin(), shape.end()));
  });
  const Tensor input = random.tensor(DType::u8, {2, 3, 4});
  check_elements(run_op("Shape", {input}, {{"start", std::int64_t{-2}}, {"end", highest}}), {2},
                 {3, 4});
  check_elements(run_op("Shape", {input}, {{"start", std::int64_t{2}}, {"end", lowest}}), {0}, {});
}

TEST_CASE("Reshape copies a 0 and infers a -1") {
  const auto to = [](const Integers& shape, bool allow_zero = false) {
    return Attributes{{"shape", shape}, {"allowzero", allow_zero}};
  };
  CHECK(inferred("Reshape", {2, 3, 4}, to({-1, 0, 2})) == "[4,3,2]");
  CHECK(inferred("Reshape", {1, 1}, to({})) == "[]");
  CHECK(inferred("Reshape", {0, 3, 4}, to({3, 4, 0}, true)) == "[3,4,0]");
  CHECK(inferred("Reshape", {0, 28, 28}, to({0, -1})) == "[0,784]");
  CHECK(inferred("Reshape", {-1, 28, 28}, to({0, -1})) == "[?,784]");
  CHECK(inferred("Reshape", {-1, 28, 28}, to({-1, 784})) == "[?,784]");
  CHECK(inferred("Reshape", {-1, 4}, to({2, 6})) == "[2,6]");
  check_refused("Reshape", {-1, 4}, to({2, 3}), {"f32[?,4]", "[2,3]"});
  check_refused("Reshape", {6}, to({4, -1}), {"[4,-1]"});
  check_refused("Reshape", {6}, to({-1, -1}), {"only one"});
  check_refused("Reshape", {6}, to({6, 0}), {"allowzero"});
  check_refused("Reshape", {0}, to({0, -1}, true), {"anything"});
  check_refused("Reshape", {6}, to({lowest}), {"-1 or more"});
  check_refused("Reshape", {1}, to({highest, highest}), {"counts differ"});
}

TEST_CASE("Transpose matches a plain loop") {
  Random random(7);
  for_each_input(random, 0, [&](const Tensor& input) {
    Integers order(input.shape().rank());
    std::iota(order.rbegin(), order.rend(), 0);
    Attributes attributes;
    if (random.integer(0, 3) != 0) {
      for (auto turns = random.integer(0, 119); turns > 0; --turns)
        std::ranges::next_permutation(order);
      attributes.set("perm", order);
    }
    Shape shape;
    for (const std::int64_t axis : order) shape.push_back(input.shape()[axis]);
    check_picked(run_op("Transpose", {input}, attributes), shape, input, [&](const Shape& at) {
      Shape from = at;
      for (std::size_t axis = 0; axis < at.rank(); ++axis) from[order[axis]] = at[axis];
      return from;
    });
  });
  CHECK(inferred("Transpose", {-1, 2}, {}) == "[2,?]");
  for (const Integers& order : {Integers{0}, {0, 0}, {0, 2}, {-1, 0}, {0, 1, 1}}) {
    check_refused("Transpose", {2, 3}, {{"perm", order}}, {"perm", "f32[2,3]"});
  }
}

TEST_CASE("Expand broadcasts both ways") {
  Random random(11);
  for_each_input(random, 0, [&](const Tensor& input) {
    Integers wanted{random.integer(0, 3)};
    Shape shape(wanted);
    for (const std::int64_t extent : input.shape()) {
      wanted.push_back(extent == 1 ? random.integer(1, 9) : random.integer(0, 1) == 0 ? 1 : extent);
      shape.push_back(extent == 1 ? wanted.back() : extent);
    }
    const Numbers numbers = numbers_of(input);
    Numbers expected;
    for (std::int64_t index = 0; index < shape.count(); ++index) {
      expected.push_back(numbers[broadcast_source(index, shape, input.shape())]);
    }
    check_elements(run_op("Expand", {input}, {{"shape", wanted}}), shape, expected);
  });
  CHECK(inferred("Expand", {-1, -1}, {{"shape", Integers{1, 4}}}) == "[?,4]");
  check_refused("Expand", {3}, {{"shape", Integers{4}}}, {"[3]", "[4]"});
}

TEST_CASE("Concat joins any number of inputs, of which some may be empty") {
  Random random(12);
  for_each_input(random, 1, [&](const Tensor& first) {
    const auto [axis, given] = some_axis(random, first.shape());
    Tensors inputs{first};
    Shape shape = first.shape();
    for (auto more = random.integer(0, 3); more > 0; --more) {
      Shape other = first.shape();
      other[axis] = random.integer(0, 2);
      shape[axis] += other[axis];
      inputs.push_back(random.tensor(first.dtype(), other));
    }
    std::int64_t blocks = 1;
    for (std::size_t before = 0; before < axis; ++before) blocks *= shape[before];
    std::vector<Numbers> parts;
    for (const Tensor& input : inputs) parts.push_back(numbers_of(input));
    Numbers expected;
    for (std::int64_t block = 0; block < blocks; ++block) {
      for (const Numbers& part : parts) {
        const std::int64_t length = std::ssize(part) / blocks;
        expected.insert(expected.end(), part.begin() + block * length,
                        part.begin() + (block + 1) * length);
      }
    }
    check_elements(run_op("Concat", inputs, {{"axis", given}}), shape, expected);
  });
}

}  // namespace
}  // namespace rondo::test
