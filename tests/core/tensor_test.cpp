#include "rondo/tensor.hpp"

#include <vector>

#include "rondo/variable.hpp"
#include "support/catch.hpp"

namespace rondo {
namespace {

using test::check_error;
using test::status_of;

TEST_CASE("a view shares its elements and keeps them alive") {
  Tensor whole = Tensor::of<std::int32_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(whole.is_unique());
  const Tensor row = whole.view(3, {3});
  CHECK_FALSE(whole.is_unique());
  whole.reset();
  CHECK_FALSE(whole);
  CHECK(row.is_unique());
  CHECK(row.elements<std::int32_t>()[2] == 6);
}

TEST_CASE("a tensor refuses to be misread") {
  const Tensor tensor(DType::f32, {2, 3});
  check_error(status_of([&] { return tensor.elements<double>(); }), Code::invalid_argument,
              {"f32[2,3]", "f64"});
  check_error(status_of([&] { return tensor.reshaped({5}); }), Code::invalid_argument, {"[5]"});
  check_error(status_of([&] { return tensor.view(4, {3}); }), Code::out_of_range);
  check_error(status_of([] { return Tensor(DType::f32, {-1}); }), Code::invalid_argument);
}

TEST_CASE("sizes past the limits are refused before anything is allocated") {
  const std::int64_t huge = std::int64_t{1} << 32;
  check_error(status_of([&] { return Tensor(DType::u8, {huge, huge}); }), Code::resource_exhausted);
  check_error(status_of([&] { return Tensor(DType::u8, {huge, 0, huge}); }),
              Code::resource_exhausted);
  const std::vector<std::int64_t> ones(Shape::max_rank + 1, 1);
  check_error(status_of([&] { return Shape(ones); }), Code::resource_exhausted, {"axes"});
}

TEST_CASE("an unknown extent is compatible with any, and a known one only with itself") {
  CHECK(compatible({2, unknown_extent}, {2, 7}));
  CHECK(compatible(Shape::unranked(), {2, 7}));
  CHECK_FALSE(compatible({3, unknown_extent}, {2, 7}));
  CHECK_FALSE(compatible({unknown_extent}, {}));
  CHECK(to_string(TensorType{DType::i8, {2, unknown_extent}}) == "i8[2,?]");
}

TEST_CASE("a group ranks its devices by their place and lists each once") {
  const Group group("pair", {cpu(2), cpu(0)});
  CHECK(group.rank_of(cpu(0)) == 1U);
  CHECK_FALSE(group.rank_of(cpu(1)));
  check_error(status_of([] { return Group("twice", {cpu(1), cpu(1)}); }), Code::invalid_argument,
              {"cpu:1"});
  check_error(status_of([] { return Group::of_cpus(2'000'000'000); }), Code::resource_exhausted);
  CHECK(parse_device("CPU:10") == cpu(10));
  for (const char* bad : {"cpu", "cpu:", "cpu:-0", "cpu:1x", "tpu:0", "cpu:99999999999"}) {
    CHECK_FALSE(parse_device(bad));
  }
}

TEST_CASE("a variable's value must fit its declaration") {
  const auto declare = [] {
    return Variable({.name = "w", .shapes = {{3}}, .values = {Tensor::of<float>({2}, {1, 2})}});
  };
  check_error(status_of(declare), Code::invalid_argument, {"\"w\"", "f32[3]", "f32[2]"});
}

}  // namespace
}  // namespace rondo
