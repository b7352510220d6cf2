#include "files/safetensors.hpp"

#include <sys/stat.h>

#include <random>
#include <set>

#include "core/same_bits.hpp"
#include "files/atomic_file.hpp"
#include "jobs.hpp"

namespace rondo::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

std::string file_of(const std::string& header, const std::string& data = {}) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

Status read_status(const Scratch& scratch, const std::string& bytes) {
  // To write over a file makes some file systems wait for the disk.
  fs::remove(scratch.path("tensors"));
  return status_of([&] { read_safetensors(scratch.write("tensors", bytes)); });
}

TensorFile random_tensors(std::mt19937& random) {
  TensorFile file{.metadata = {{"a \"key\"", "line\none"}}};
  for (const DType dtype : all_dtypes) {
    Shape shape;
    for (auto axes = random() % 4; axes > 0; --axes)
      shape.push_back(static_cast<int>(random() % 4));
    Tensor tensor(dtype, shape);
    for (std::byte& byte : std::span(tensor.mutable_data(), tensor.bytes()))
      byte = static_cast<std::byte>(random() % (dtype == DType::boolean ? 2 : 256));
    file.tensors["é\"\\\n\0"s + std::string(name_of(dtype))] = tensor;
  }
  return file;
}

TEST_CASE("a file is laid out as the format says, with its widest elements first") {
  const Scratch scratch;
  write_safetensors(scratch.path("out"), {.tensors = {{"a", Tensor::scalar(true)},
                                                      {"b", Tensor::of<short>({1, 2}, {1, -2})}},
                                          .metadata = {{"k", "v"}}});
  CHECK(
      scratch.read("out") ==
      file_of(R"({"__metadata__":{"k":"v"},"b":{"dtype":"I16","shape":[1,2],"data_offsets":[0,4]},)"
              R"("a":{"dtype":"BOOL","shape":[],"data_offsets":[4,5]}}  )",
              "\1\0\xfe\xff\1"s));
}

TEST_CASE("tensors of every dtype and shape come back with the same bits") {
  const Scratch scratch;
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    const TensorFile file = random_tensors(random);
    write_safetensors(scratch.path("out"), file);
    const TensorFile back = read_safetensors(scratch.path("out"));
    CHECK(back.metadata == file.metadata);
    CHECK(back.tensors.size() == file.tensors.size());
    for (const auto& [name, tensor] : file.tensors) CHECK(same_bits(back.tensors.at(name), tensor));
  }
}

TEST_CASE("escaped names are all different, and the format allows each") {
  const Scratch scratch;
  const std::set<std::string> names{"",     "w@0", "w%400",        "\xff",          "%FF",
                                    "\xc3", "é",   "__metadata__", "%5F_metadata__"};
  TensorFile file;
  for (const std::string& name : names) file.tensors[escape_tensor_name(name)] = Tensor::scalar(1);
  write_safetensors(scratch.path("out"), file);
  CHECK(read_safetensors(scratch.path("out")).tensors.size() == names.size());
  CHECK(escape_tensor_name("h.0/é \"x\"") == "h.0/é \"x\"");
  for (const char* name : {"__metadata__", "\xff"}) {
    const TensorFile bad{.tensors = {{name, Tensor::scalar(1)}}};
    check_error(status_of([&] { write_safetensors(scratch.path("out"), bad); }),
                Code::invalid_argument);
  }
}

TEST_CASE("a malformed tensor file is refused with its name and the cause") {
  const Scratch scratch;
  const std::string good = R"({"t":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})";
  const auto check = [&](const std::string& bytes, std::string_view cause) {
    check_error(read_status(scratch, bytes), Code::invalid_argument, {"/tensors\"", cause});
  };
  const auto edited = [&](std::string_view old, std::string_view with) {
    return file_of(replaced(good, old, with), "ab");
  };
  CHECK(read_status(scratch, edited("{", R"({"__metadata__":null,)")).ok());
  check("devices: {cpu: 1}", "not a safetensors file");
  check(file_of(""), "not JSON");
  check(file_of(std::string(1'000'000, '[')), "not a JSON object");
  check(file_of(good + "\0x"s, "ab"), "not JSON");
  check(file_of(good, "abc"), "too long");
  check(edited("U8", "F8_E5M2"), "\"F8_E5M2\", which Rondo lacks");
  check(edited("U8", "BOOL"), "neither 0 nor 1");
  check(edited("[2]", "[-2]"), "\"shape\" in tensor \"t\"");
  check(edited("[2]", "[[2]]"), "\"shape\" in tensor \"t\"");
  check(edited("[2]", "[3]"), "takes 3 bytes");
  check(edited("[2]", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,2]"), "more than 16");
  check(edited("[0,2]", "[1,3]"), "starts at 1");
  check(edited("[0,2]", "[2]"), "two data_offsets");
  check(edited("{", R"({"u":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},)"), "starts at 0");
  check(edited("{", R"({"t":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},)"), "twice");
  check(edited("{", R"({"__metadata__":{"k":1},)"), "malformed \"k\"");
  check(edited("2],\"data_offsets\":[0,2", "60000000000],\"data_offsets\":[0,60000000000"),
        "cut off");
  check_error(read_status(scratch, edited("[2]", "[4294967296,4294967296]")),
              Code::resource_exhausted);
  REQUIRE(mkfifo(scratch.path("pipe").c_str(), 0600) == 0);
  check_error(status_of([&] { read_safetensors(scratch.path("pipe")); }), Code::invalid_argument,
              {"not a regular file"});
}

TEST_CASE("a tensor file with random edits is read or refused by name") {
  const Scratch scratch;
  std::mt19937 random(2);
  write_safetensors(scratch.path("good"), random_tensors(random));
  const std::string good = scratch.read("good");
  constexpr std::string_view pieces = "{}[],:\"0199-e.\\ ";
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = good;
    for (auto edits = 1 + random() % 3; edits > 0; --edits)
      bytes[random() % bytes.size()] = pieces[random() % pieces.size()];
    const Status status = read_status(scratch, bytes);
    if (!status.ok()) REQUIRE(status.message().starts_with("cannot read \"" + scratch.path()));
  }
}

TEST_CASE("a file is replaced whole or not at all") {
  const Scratch scratch;
  const std::string path = scratch.write("file", "old");
  const auto bytes = std::as_bytes(std::span(std::string_view("new")));
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  scratch.write("file.partial", "what a killed writer left");
  fs::create_symlink("file", scratch.path("link"));
  const bool commits = GENERATE(false, true);
  {
    AtomicFile file(scratch.path("link"));
    file.write(bytes);
    check_error(status_of([&] { AtomicFile{path}; }), Code::unavailable, {"another job"});
    CHECK(scratch.read("file") == "old");
    if (commits) file.commit();
  }
  CHECK(scratch.read("file") == (commits ? "new" : "old"));
  CHECK(fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(fs::is_symlink(scratch.path("link")));
  CHECK(!fs::exists(path + ".partial"));
}

}  // namespace
}  // namespace rondo::test
