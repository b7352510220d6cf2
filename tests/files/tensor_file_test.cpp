// The fixtures were written by NumPy and by safetensors. tests/acceptance asks NumPy for more.

#include "rondo/tensor_file.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <random>

#include "core/same_bits.hpp"
#include "files/tensor_file.hpp"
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
    CHECK(again.dtype() == (dtype == DType::bf16 ? DType::f32 : dtype));
    CHECK(same_bits(as_declared(again, dtype), tensor));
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

TEST_CASE("a safetensors file may have keys and tensors that Rondo has no use for") {
  const Scratch scratch;
  constexpr std::uint64_t huge = std::uint64_t{100} << 30U;
  const std::string header = fmt::format(
      R"({{"deep":{{"dtype":"U8","shape":[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1],"data_offsets":[0,1]}},
      "x":{{"a":{{"dtype":[-1,0.5,{{"shape":null}}]}},"dtype":"U8","b":true,"shape":[],
            "data_offsets":[1,2],"c":[7,"d"]}},
      "huge":{{"dtype":"U8","shape":[{}],"data_offsets":[2,{}],"e":"f"}}}})",
      huge, huge + 2);
  const std::uint64_t length = header.size();
  const std::string file = scratch.write(
      "many", std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + "pq");
  std::filesystem::resize_file(file, std::filesystem::file_size(file) + huge);
  CHECK(same_bits(load_tensor(file, "x"), Tensor::scalar(std::uint8_t{'q'})));
  check_error(status_of([&] { std::ignore = load_tensor(file, "huge"); }), Code::resource_exhausted,
              {"many", "limit"});
  check_error(status_of([&] { std::ignore = load_tensor(file, "deep"); }), Code::invalid_argument,
              {"many", "16 axes"});
}

TEST_CASE("a gzipped file of any size needs its whole checksum, and the right one") {
  const Scratch scratch;
  const std::size_t count = GENERATE(3, 300'000, 700'000, 1'400'000);
  const std::string plain =
      npy(fmt::format("{{'descr': '|u1', 'fortran_order': False, 'shape': ({},)}}", count),
          std::string(count, 'x'));
  gzFile file = gzopen(scratch.path("whole").c_str(), GENERATE("wb0", "wb1"));
  gzwrite(file, plain.data(), static_cast<unsigned>(plain.size()));
  gzclose(file);
  CHECK(std::cmp_equal(load_tensor(scratch.path("whole")).count(), count));
  const std::string whole = scratch.read("whole");
  for (const std::size_t back : {1, 4, 5, 8}) {
    const auto status = [&](std::string_view name, const std::string& bytes) {
      const std::string path = scratch.write(fmt::format("{}{}", name, back), bytes);
      return status_of([&] { std::ignore = load_tensor(path); });
    };
    check_error(status("short", whole.substr(0, whole.size() - back)), Code::invalid_argument,
                {"cut off"});
    std::string changed = whole;
    changed[whole.size() - back] ^= 1;
    check_error(status("changed", changed), Code::invalid_argument, {"corrupt"});
  }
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
  check("PK\3\4", "a zip archive");
  const std::string whole = of("'<f4'", "(1,)", "abcd");
  for (std::size_t length = 1; length < whole.size(); ++length)
    check(whole.substr(0, length), "cut off");
}

}  // namespace
}  // namespace rondo::test
