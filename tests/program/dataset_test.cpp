#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "programs.hpp"
#include "rondo/tensor_file.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

using namespace std::string_literals;

std::string idx(char type, std::initializer_list<std::uint32_t> extents, std::string_view data) {
  std::string bytes{0, 0, type, static_cast<char>(extents.size())};
  for (const std::uint32_t extent : extents) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(extent >> shift);
  }
  return bytes += data;
}

std::string gzipped(std::string_view bytes) {
  const Scratch scratch;
  gzFile file = gzopen(scratch.path("file").c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return scratch.read("file");
}

std::string counting(std::size_t count) {
  std::string bytes(count, '\0');
  std::iota(bytes.begin(), bytes.end(), '\0');
  return bytes;
}

TEST_CASE("every IDX element type is read, gzipped or not") {
  const Scratch scratch;
  const bool compress = GENERATE(false, true);
  const auto check = [&](const std::string& bytes, const Tensor& expected) {
    CHECK(
        same_bits(load_tensor(scratch.write("data", compress ? gzipped(bytes) : bytes)), expected));
  };
  check(idx(0x08, {2, 1}, "\x01\xff"), Tensor::of<std::uint8_t>({2, 1}, {1, 255}));
  check(idx(0x09, {2}, "\x01\xff"), Tensor::of<std::int8_t>({2}, {1, -1}));
  check(idx(0x0b, {2}, "\x01\x02\xff\xfe"), Tensor::of<std::int16_t>({2}, {0x102, -2}));
  check(idx(0x0c, {1}, "\x01\x02\x03\x04"), Tensor::of<std::int32_t>({1}, {0x1020304}));
  check(idx(0x0d, {1}, "\x3f\xc0\0\0"s), Tensor::of<float>({1}, {1.5}));
  check(idx(0x0e, {1}, "\xc0\x04\0\0\0\0\0\0"s), Tensor::of<double>({1}, {-2.5}));

  // This shrinks so much that its header is doubted, and it is read twice.
  const std::string regular = counting(3'000'000);
  check(idx(0x08, {3'000'000}, regular),
        Tensor::of<std::uint8_t>(
            {3'000'000}, {reinterpret_cast<const std::uint8_t*>(regular.data()), regular.size()}));
}

TEST_CASE("a faulty IDX file is named with its cause") {
  const Scratch scratch;
  const auto status = [&](const std::string& bytes) {
    return status_of([&] { std::ignore = load_tensor(scratch.write("data", bytes)); });
  };
  const auto check = [&](const std::string& bytes, std::string_view cause) {
    check_error(status(bytes), Code::invalid_argument, {scratch.path("data"), cause});
  };
  const std::string whole = idx(0x08, {10, 5}, counting(50));
  check("", "empty");
  check("Not found", "not a .npy, safetensors or IDX file");
  check("<html>Not found</html>", "an HTML page, not a tensor file");
  check(whole + "x", "longer");
  check(gzipped(whole + "x"), "longer");
  check(idx(0x08, {60'000, 1'000'000}, "abc"), "60000000000 bytes, but 3 follow");
  check(gzipped(idx(0x08, {60'000, 1'000'000}, "abc")), "but 3 follow");
  check_error(status(idx(0x0e, {~0U, ~0U, ~0U}, "")), Code::resource_exhausted, {"data"});
  for (const std::string& bytes : {whole, gzipped(whole)}) {
    for (std::size_t size = 1; size < bytes.size(); ++size) check(bytes.substr(0, size), "cut off");
  }
  std::string damaged = gzipped(whole);
  damaged[damaged.size() - 6] ^= 1;
  check(damaged, "corrupt: incorrect data check");
  check_error(status_of([&] { std::ignore = load_tensor(scratch.path("gone")); }), Code::not_found,
              {"gone"});
  check_error(status_of([&] { std::ignore = load_tensor(scratch.path()); }), Code::invalid_argument,
              {"is a folder"});

  std::mt19937 random(5);
  for (int trial = 0; trial < 300; ++trial) {
    std::string bytes = trial % 2 == 0 ? whole : gzipped(whole);
    bytes[random() % 24] = static_cast<char>(random());
    REQUIRE(status(bytes).code() != Code::internal);
  }
}

// Ten rows: row r has the label r and the pair (2r, 2r + 1). The variable collects the labels.
class TenRows {
 public:
  TenRows() {
    scratch.write("labels", idx(0x08, {10}, counting(10)));
    scratch.write("pairs", gzipped(idx(0x08, {10, 2}, counting(20))));
  }

  [[nodiscard]] Program program(const Params& params = {}) const {
    return Program::parse(R"(
params: {ranks: 1, batch: 4, seed: 1, epochs: 1, steps: all}
devices: {cpu: $ranks}
datasets:
  shuffled:
    batch: $batch
    shuffle_seed: $seed
    fields: &fields
      label: {file: labels, dtype: u8, classes: 10}
      pair: {file: pairs, dtype: u8, shape: [2]}
  plain: {batch: 7, fields: *fields}
variables: [{name: seen, device: all, dtype: u8, value: []}]
graphs:
  train:
    dataset: shuffled
    nodes:
      - &label {name: label, op: Batch, device: all, field: label}
      - {name: pair, op: Batch, device: all, field: pair}
      - {name: size, op: BatchSize}
      - {name: progress, op: Progress, dtype: f64}
      - {name: old, op: Read, variable: seen}
      - {name: new, op: Concat, axis: 0, inputs: [old, label]}
      - {name: seen, op: Assign, variable: seen, inputs: [new], validate_shape: false}
    outputs: [label, pair, size, progress, seen]
    metrics: {label: label, pair: pair}
  test: {dataset: plain, nodes: [*label], outputs: [label], metrics: {label: label}}
run: [{in_turn: [train, test], epochs: $epochs, steps: $steps}])",
                          scratch.path("test.yaml"), {.params = params});
  }

  Scratch scratch;
};

TEST_CASE("an epoch visits every row once, in an order of its own") {
  const TenRows data;
  const ProgramResult result = run(data.program({{"epochs", "2"}}));
  const Numbers seen = numbers(result, "train/seen");
  REQUIRE(seen.size() == 20);
  const Numbers rows{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  const Numbers first(seen.begin(), seen.begin() + 10);
  const Numbers second(seen.begin() + 10, seen.end());
  CHECK(std::ranges::is_permutation(first, rows));
  CHECK(std::ranges::is_permutation(second, rows));
  CHECK(first != rows);
  CHECK(first != second);
  CHECK(numbers(run(data.program({{"batch", "3"}})), "train/seen") == first);
  CHECK(numbers(run(data.program({{"seed", "2"}})), "train/seen") != first);
  CHECK(numbers(result, "train/size") == Numbers{2});
  CHECK(numbers(result, "train/progress") == Numbers{5.0 / 6});
  CHECK(numbers(result, "test/label") == Numbers{7, 8, 9});
}

TEST_CASE("ranks share out the same batch, and its fields stay in step") {
  const TenRows data;
  const std::string steps = GENERATE("1", "3");
  const Numbers whole = numbers(run(data.program({{"steps", steps}})), "train/label");
  Numbers pairs;
  for (const double label : whole) pairs.insert(pairs.end(), {2 * label, 2 * label + 1});
  for (const char* ranks : {"2", "3", "8"}) {
    const ProgramResult result = run(data.program({{"steps", steps}, {"ranks", ranks}}));
    CHECK(numbers(result, "train/label") == whole);
    CHECK(numbers(result, "train/pair") == pairs);
    const std::vector<Component>& parts = output(result, "train/label");
    CHECK(parts.front().tensor.count() - parts.back().tensor.count() <= 1);
  }
}

TEST_CASE("a metric is its sum over the latest epoch, divided by the rows") {
  const TenRows data;
  const ProgramResult result = run(data.program({{"ranks", "3"}, {"epochs", "2"}}));
  CHECK(metric(result, "train_label") == 4.5);
  CHECK(metric(result, "train_pair") == 19);
  CHECK(metric(result, "test_label") == 4.5);
  CHECK(metric(result, "samples_per_second") > 0);

  const ProgramResult cut = run(data.program({{"epochs", "2"}, {"steps", "4"}}));
  const Numbers labels = numbers(cut, "train/label");
  CHECK(numbers(cut, "train/seen").size() == 14);
  CHECK(metric(cut, "train_label") == std::reduce(labels.begin(), labels.end()) / 4);
  CHECK(metric(cut, "test_label") == 4.5);
  CHECK(numbers(cut, "train/progress") == Numbers{0.5});
}

TEST_CASE("the end of each epoch is reported, with the metrics of all its graphs") {
  const TenRows data;
  std::vector<std::string> reports;
  run(data.program({{"epochs", "2"}}), {.progress = [&](const Progress& progress) {
        if (!progress.epoch_ended) return;
        reports.push_back(fmt::format("{} {}/{} {}/{} {}", progress.graph, progress.epoch,
                                      progress.epochs, progress.step, progress.steps,
                                      progress.metrics.back().name));
      }});
  CHECK(reports == std::vector{"train 1/2 3/6 test_label"s, "train 2/2 6/6 test_label"s});
}

TEST_CASE("a file that is not as declared is named before anything runs") {
  const TenRows data;
  const Program program = data.program();
  Runtime runtime({.devices = program.devices()});
  const auto check = [&](const char* file, const std::string& bytes, std::string_view cause) {
    const std::string good = data.scratch.read(file);
    const std::string path = data.scratch.write(file, bytes);
    check_error(status_of([&] { (void)program.run(runtime); }), Code::invalid_argument,
                {"test.yaml:", "data set \"shuffled\"", path, cause});
    data.scratch.write(file, good);
  };
  check("pairs", idx(0x08, {9, 2}, counting(18)), "has 9 rows");
  check("pairs", idx(0x08, {10, 3}, counting(30)), "rows of u8[3], but the field declares u8[2]");
  check("pairs", idx(0x09, {10, 2}, counting(20)), "rows of i8[2]");
  check("labels", idx(0x08, {0}, ""), "no rows");
  check("labels", idx(0x08, {}, "x"), "no rows");
  check("labels", idx(0x08, {10}, counting(11).substr(1)), "label 10 in row 9");
}

// One graph over the pairs of TenRows, whose nodes follow.
const std::string over_pairs = R"(
params: {folder: ., batch: 4}
devices: {cpu: 2}
datasets:
  pairs: {folder: $folder, batch: $batch, fields: {pair: {file: pairs, dtype: u8, shape: [2]}}}
dataset: pairs
nodes:
)";

TEST_CASE("a metric that would count each row once a member is refused") {
  const std::string mirrored = over_pairs + R"(
  - {name: pair, op: Batch, field: pair}
  - {name: copy, op: Identity, device: all, inputs: [pair]}
metrics: )";
  check_error(load_status(mirrored + "{sum: copy}"), Code::invalid_argument,
              {"metric \"sum\"", "every row"});
  CHECK(load_status(mirrored + "{sum: copy@cpu:1}").ok());
}

TEST_CASE("a model that cannot take a full batch is refused without its data") {
  const std::string in_threes = over_pairs + R"(
  - {name: pair, op: Batch, field: pair}
  - {name: flat, op: Reshape, inputs: [pair], shape: [-1, 3]})";
  check_error(load_status(in_threes), Code::invalid_argument, {"\"flat\"", "batch of 4 rows"});
  CHECK(load_status(in_threes, {{"batch", "6"}}).ok());
  CHECK(load_status(in_threes, {{"batch", "1e18"}}).ok());
}

TEST_CASE("a relative path from an override starts at the working directory") {
  const TenRows data;
  const std::string text = over_pairs + R"(
  - {name: pair, op: Batch, device: all, field: pair}
metrics: {sum: pair})";
  const std::string folder = std::filesystem::relative(data.scratch.path());
  const Program program =
      Program::parse(text, "/no/such/place/at/all/test.yaml", {.params = {{"folder", folder}}});
  CHECK(metric(run(program), "main_sum") == 7);
}

TEST_CASE("only a graph that runs needs its data") {
  const TenRows data;
  std::filesystem::remove(data.scratch.path("pairs"));
  const Program program = data.program();
  check_error(status_of([&] { run(program); }), Code::not_found, {"pairs"});
  CHECK(run(data.program({{"epochs", "0"}})).outputs.empty());
}

}  // namespace
}  // namespace rondo::test
