// Weights that a program only reads stay in their files.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>

#include "programs.hpp"
#include "rondo/graph_file.hpp"
#include "rondo/tensor_file.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

// Of i32, which makes the least that is mapped.
constexpr std::int64_t mebibyte_count = 1 << 18;

constexpr std::string_view reads_weights = R"(
params: {file: w.npy}
devices: {cpu: 2}
variables: [{name: w, device: all, dtype: i32, value: {file: $file}}]
graphs:
  first:
    nodes: [{name: w, op: Read, variable: w}]
    outputs: [w]
  second:
    nodes: [{name: w, op: Constant, dtype: i32, value: {file: $file}}]
    outputs: [w]
)";

constexpr std::string_view writes_weights = R"(
params: {file: w.npy}
devices: {cpu: 1}
variables: [{name: w, dtype: i32, value: {file: $file}}]
nodes:
  - {name: old, op: Read, variable: w}
  - {name: doubled, op: assignadd, variable: w, inputs: [old]}
outputs: [doubled]
)";

Tensor counting_from(std::int32_t first, std::int64_t count = mebibyte_count) {
  Tensor tensor(DType::i32, {count});
  const std::span elements = tensor.mutable_elements<std::int32_t>();
  std::iota(elements.begin(), elements.end(), first);
  return tensor;
}

bool is_mapped(const std::string& path) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(std::filesystem::weakly_canonical(path).string()) != std::string::npos)
      return true;
  }
  return false;
}

void change_last_byte(const std::string& path) {
  std::fstream(path, std::ios::in | std::ios::out).seekp(-1, std::ios::end).put('\x7f');
}

void check_outputs(const ProgramResult& result, const Tensor& expected) {
  REQUIRE(!result.outputs.empty());
  for (const NamedOutput& named : result.outputs) {
    for (const Component& part : named.components) CHECK(same_bits(part.tensor, expected));
  }
}

Status status_of_run(const Program& program, const ProgramRunOptions& options = {}) {
  return status_of([&] { run(program, options); });
}

}  // namespace

TEST_CASE("a tensor is mapped if it is large and aligned, and has the same elements either way") {
  const Scratch scratch;
  std::mt19937 random(7);
  for (int trial = 0; trial < 16; ++trial) {
    const std::int64_t count = mebibyte_count + static_cast<std::int64_t>(random() % 4) - 1;
    const std::size_t before = random() % 3000 * 2;
    CAPTURE(count, before);
    const Tensor weights = counting_from(trial, count);
    std::string header =
        fmt::format(R"({{"a":{{"dtype":"U8","shape":[{0}],"data_offsets":[0,{0}]}},)"
                    R"("w":{{"dtype":"I32","shape":[{1}],"data_offsets":[{0},{2}]}}}})",
                    before, count, before + weights.bytes());
    header.resize(256, ' ');
    const std::string path = scratch.write(
        "w.safetensors",
        std::string("\0\1\0\0\0\0\0\0", 8) + header + std::string(before, 'a') +
            std::string(reinterpret_cast<const char*>(weights.data()), weights.bytes()));
    const Program program = parse(reads_weights, {{"file", path}});
    CHECK(is_mapped(path) == (count >= mebibyte_count && before % 4 == 0));
    check_outputs(run(program), weights);
  }
}

TEST_CASE("the host gets copies of mapped weights, which it may write to and keep") {
  const Scratch scratch;
  const std::string path = scratch.path("w.npy");
  save_tensor(counting_from(0), path);
  std::optional<Program> program = parse(reads_weights, {{"file", path}});
  REQUIRE(is_mapped(path));
  ProgramResult result = run(*program);
  for (NamedOutput& named : result.outputs) {
    for (Component& part : named.components) part.tensor.mutable_elements<std::int32_t>()[0] = 9;
  }
  check_outputs(run(*program), counting_from(0));
  program.reset();
  CHECK(!is_mapped(path));
}

TEST_CASE("a variable that is written, and a graph that the host loads, leave their file free") {
  const Scratch scratch;
  const std::string path = scratch.path("w.npy");
  save_tensor(counting_from(0), path);
  const Program program = parse(writes_weights, {{"file", path}});
  const Graph graph = parse_graph(
      "{devices: {cpu: 1}, nodes: [{name: w, op: Constant, dtype: i32, value: {file: w.npy}}]}",
      scratch.path("graph.yaml"));
  CHECK(!is_mapped(path));
  std::filesystem::resize_file(path, 0);
  CHECK(numbers(run(program), "doubled").back() == 2 * (mebibyte_count - 1));
}

TEST_CASE("a mapped file may be replaced by a rename, or removed") {
  const Scratch scratch;
  const std::string path = scratch.path("w.npy");
  save_tensor(counting_from(0), path);
  const Program program = parse(reads_weights, {{"file", path}});
  save_tensor(counting_from(5), path);
  check_outputs(run(program), counting_from(0));
  check_outputs(run(parse(reads_weights, {{"file", path}})), counting_from(5));
  std::filesystem::remove(path);
  check_outputs(run(program), counting_from(0));
}

TEST_CASE("a data set's file may change between jobs, but not during one") {
  const Scratch scratch;
  const std::string path = scratch.path("rows.npy");
  save_tensor(counting_from(0), path);
  const Program program = parse(R"(
params: {file: none}
devices: {cpu: 1}
datasets: {rows: {file: $file, batch: 1e6, fields: {x: {}}}}
dataset: rows
nodes: [{name: x, op: Batch, field: x}]
outputs: [x]
run: [{graph: main, epochs: 2}]
)",
                                {{"file", path}});
  for (const std::int64_t epoch : {1, 2}) {
    const auto on_progress = [&](const Progress& progress) {
      if (progress.epoch_ended && progress.epoch == epoch) change_last_byte(path);
    };
    check_error(status_of_run(program, {.progress = on_progress}), Code::failed_precondition,
                {path, "was changed"});
  }
  save_tensor(counting_from(5), path);
  check_outputs(run(program), counting_from(5));
}

TEST_CASE("a mapped file that is changed in place fails the job, whenever that happens") {
  const Scratch scratch;
  const std::string path = scratch.path("w.npy");
  for (const std::string_view after : {"the load", "first", "second"}) {
    for (const bool is_cut : {false, true}) {
      CAPTURE(after, is_cut);
      save_tensor(counting_from(0), path);
      const Program program = parse(reads_weights, {{"file", path}});
      const auto change = [&] {
        is_cut ? std::filesystem::resize_file(path, 0) : change_last_byte(path);
      };
      if (after == "the load") change();
      const auto on_progress = [&](const Progress& progress) {
        if (progress.graph == after) change();
      };
      check_error(status_of_run(program, {.progress = on_progress}), Code::failed_precondition,
                  {"w.npy", "was changed"});
    }
  }
}

TEST_CASE("changed weights reach no checkpoint, and unchanged ones are saved and resumed") {
  const Scratch scratch;
  const std::string path = scratch.path("w.npy");
  const std::string saved = scratch.path("job.safetensors");
  save_tensor(counting_from(0), path);
  const auto on_progress = [&](const Progress& progress) {
    if (progress.graph == "second") change_last_byte(path);
  };
  check_error(status_of_run(parse(reads_weights, {{"file", path}}),
                            {.progress = on_progress, .checkpoint = CheckpointOptions{saved}}),
              Code::failed_precondition, {"was changed"});
  CHECK(!std::filesystem::exists(saved));

  save_tensor(counting_from(0), path);
  const ProgramRunOptions resuming{.checkpoint = CheckpointOptions{.path = saved, .resumes = true}};
  for (int time = 0; time < 2; ++time)
    check_outputs(run(parse(reads_weights, {{"file", path}}), resuming), counting_from(0));
  save_tensor(counting_from(1), path);
  check_error(status_of_run(parse(reads_weights, {{"file", path}}), resuming),
              Code::failed_precondition, {"other data"});
}

}  // namespace rondo::test
