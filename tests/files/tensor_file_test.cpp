// The fixtures were written by NumPy and by safetensors. tests/acceptance asks NumPy for more.

#include "rondo/tensor_file.hpp"

#include <fmt/core.h>

#include <random>

#include "core/same_bits.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

const std::string fixtures = RONDO_SOURCE_DIR "/tests/fixtures/tensors/";

std::string npy(std::string_view header, std::string_view elements = {}) {
  return fmt::format("\x93NUMPY\1{0}{1}{0}{2}{3}", '\0', static_cast<char>(header.size()), header,
                     elements);
}

TEST_CASE("a tensor of any type comes back with its bits from either format") {
  std::mt19937 random(GENERATE(1, 2, 3));
  const Scratch scratch;
  for (const DType dtype : all_dtypes) {
    Shape shape;
    for (auto axes = random() % 4; axes > 0; --axes)
      shape.push_back(static_cast<std::int64_t>(random() % 4));
    Tensor tensor(dtype, shape);
    std::generate_n(tensor.mutable_data(), tensor.bytes(), [&] {
      return static_cast<std::byte>(random() % (dtype == DType::boolean ? 2 : 256));
    });
    save_tensors({{"a \"name\"\n", tensor}}, scratch.path("many"));
    CHECK(same_bits(load_tensor(scratch.path("many")), tensor));
    save_tensor(tensor, scratch.path("one"));
    const Tensor again = load_tensor(scratch.path("one"));
    CHECK((dtype == DType::bf16 ? again.type() == TensorType{DType::f32, shape}
                                : same_bits(again, tensor)));
  }
}

TEST_CASE("each tensor of a safetensors file loads, whatever dtypes its neighbours have") {
  const std::string file = fixtures + "every_dtype.safetensors";
  REQUIRE(tensor_names(file).size() == 16);
  for (const std::string& name : tensor_names(file)) {
    const std::optional<DType> dtype = parse_dtype(name);
    if (dtype) CHECK(load_tensor(file, name).type() == TensorType{*dtype, {2, 3}});
  }
  CHECK(values_of<std::int16_t>(load_tensor(file, "int16")) ==
        std::vector<std::int16_t>{0, 1, 2, 3, 4, 5});
  CHECK(same_bits(load_tensor(file, "scalar"), Tensor::scalar(7.0F)));
  CHECK(load_tensor(file, "empty").shape() == Shape{0, 3});
  const auto refusal = [&](const std::optional<std::string>& name) {
    return status_of([&] { std::ignore = load_tensor(file, name); });
  };
  check_error(refusal("complex64"), Code::invalid_argument, {"C64", "lacks"});
  check_error(refusal("scalr"), Code::not_found, {"did you mean \"scalar\""});
  check_error(refusal({}), Code::not_found, {"16 tensors"});
}

TEST_CASE("a .npy file in Fortran order and big-endian is put in order") {
  const Tensor tensor = load_tensor(fixtures + "columns.npy");
  REQUIRE(tensor.type() == TensorType{DType::i16, {2, 3, 4}});
  for (std::size_t index = 0; index < 24; ++index)
    CHECK(std::cmp_equal(tensor.elements<std::int16_t>()[index], index));
}

TEST_CASE("a .npy header may be spelt as Python 2 and other writers do") {
  const Scratch scratch;
  const std::string bytes = npy(R"({"shape":(2L,),"fortran_order":False,"descr":"u1"})", "ab");
  CHECK(values_of<std::uint8_t>(load_tensor(scratch.write("x", bytes))) ==
        std::vector<std::uint8_t>{'a', 'b'});
}

TEST_CASE("a .npy file that cannot be read says why") {
  const Scratch scratch;
  const auto check = [&](const std::string& bytes, std::string_view words,
                         Code code = Code::invalid_argument) {
    check_error(status_of([&] { std::ignore = load_tensor(scratch.write("x.npy", bytes)); }), code,
                {"x.npy", words});
  };
  const auto of = [](std::string_view dtype, std::string_view shape,
                     std::string_view elements = {}) {
    return npy(fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}}}", dtype, shape),
               elements);
  };
  check(of("'|u1'", "(3,)", "ab"), "cut off");
  check(of("'|u1'", "(1,)", "ab"), "longer");
  check(of("'|u1'", "(60000000000,)"), "cut off");
  check(of("'|u1'", "(4294967296, 4294967296)"), "limit", Code::resource_exhausted);
  check(of("'|u1'", "(-1,)"), "malformed");
  check(of("'<c8'", "()"), "<c8");
  check(of("'|O'", "()"), "|O");
  check(of("[('a', '<f4')]", "()"), "records");
  check(npy("{'descr': '|u1'}"), "malformed");
  check(std::string("\x93NUMPY\4\0\0\0", 10), "version 4.0", Code::unimplemented);
  check("PK\3\4", ".npz");
  const std::string whole = of("'<f4'", "(1,)", "abcd");
  for (std::size_t length = 1; length < whole.size(); ++length)
    check(whole.substr(0, length), "cut off");
}

}  // namespace
}  // namespace rondo::test
