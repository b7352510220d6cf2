// Data sets that stay on a card, and those that are streamed to it.

#include <numeric>
#include <thread>

#include "gpus.hpp"
#include "rondo/tensor_file.hpp"
#include "support/catch.hpp"
#include "support/op_harness.hpp"
#include "support/regression_job.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

// The larger field is over three times the limit, and leaves a short last batch.
constexpr std::int64_t job_rows = 1025;
constexpr std::size_t small_memory = 80 << 10;

RuntimeOptions on_one_card(const Program& program, std::size_t limit) {
  RuntimeOptions options{.devices = program.devices()};
  for (const Device device : program.devices().devices()) options.cards.emplace_back(device, 0);
  options.gpu_memory_limit = limit;
  return options;
}

Tensors train(const Program& program, const RuntimeOptions& options,
              const ProgramRunOptions& run = {}) {
  Runtime runtime = gpu_runtime(options);
  return results_of(program.run(runtime, run).get());
}

TEST_CASE("a data set several times a GPU's limit trains to the same bits") {
  const RegressionJob job(job_rows);
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    Random random(seed);
    const std::string batch = std::to_string(random.integer(20, 26));
    const Program program = job.program({{"ranks", std::to_string(1 + seed)}, {"batch", batch}});
    RuntimeOptions options = on_one_card(program, 0);
    // Either end of a group may be a CPU.
    if (seed == 2) options.cards.pop_back();
    if (seed == 3) options.cards.erase(options.cards.begin());
    CAPTURE(seed, batch);
    const Tensors resident = train(program, options);
    options.gpu_memory_limit = small_memory;
    CHECK(std::ranges::equal(train(program, options), resident, same_bits));
  }
}

TEST_CASE("a GPU gets the rows of a validation split from a file that is mapped misaligned") {
  const Scratch scratch;
  std::vector<std::int32_t> elements(std::size_t{1} << 18);
  std::iota(elements.begin(), elements.end(), 0);
  std::string header = R"({"x":{"dtype":"I32","shape":[1024,256],"data_offsets":[0,1048576]}})";
  header.resize(257, ' ');
  scratch.write("x.safetensors",
                std::string("\1\1\0\0\0\0\0\0", 8) + header +
                    std::string(reinterpret_cast<const char*>(elements.data()), 1 << 20));
  const Program program = Program::parse(R"(
devices: {cpu: 2}
datasets:
  train: {file: x.safetensors, batch: 9, shuffle_seed: 1, validation: 0.1, drop_last: true,
          fields: {x: {}}}
graphs:
  train: {dataset: train, nodes: [&x {name: x, op: Batch, device: all, field: x}], outputs: [x]}
  valid: {dataset: valid, nodes: [*x], outputs: [x]}
run: [{in_turn: [train, valid], epochs: 1}]
)",
                                         scratch.path("job.yaml"));
  Runtime on_cpus({.devices = program.devices()});
  const Tensors expected = results_of(program.run(on_cpus).get());
  for (const std::size_t limit : {std::size_t{0}, small_memory})
    CHECK(std::ranges::equal(train(program, on_one_card(program, limit)), expected, same_bits));
}

TEST_CASE("a mesh gets whole batches when only some of its members are streamed to") {
  const Scratch scratch;
  Tensor rows(DType::i32, {1024, 64});
  std::iota(rows.mutable_elements<std::int32_t>().begin(),
            rows.mutable_elements<std::int32_t>().end(), 0);
  save_tensor(rows, scratch.path("x.npy"));
  const Program program = Program::parse(R"(
devices: {cpu: 4}
mesh: {data: 2, model: 2}
datasets: {train: {file: x.npy, batch: 9, shuffle_seed: 1, fields: {x: {}}}}
dataset: train
nodes: []
outputs: [x]
)",
                                         scratch.path("job.yaml"));
  Runtime on_cpus({.devices = program.devices()});
  RuntimeOptions options = on_one_card(program, small_memory);
  options.cards.pop_back();
  CHECK(std::ranges::equal(train(program, options), results_of(program.run(on_cpus).get()),
                           same_bits));
}

TEST_CASE("a job that is saved with its data on the card resumes streamed, and the other way") {
  const RegressionJob job(job_rows);
  const Program whole = job.program({{"ranks", "2"}, {"batch", "32"}});
  const Tensors expected = train(whole, on_one_card(whole, 0));
  for (const std::size_t limit : {std::size_t{0}, small_memory}) {
    const Scratch scratch;
    std::stop_source stop;
    const auto stop_at_first_report = [&](const Progress&) { stop.request_stop(); };
    ProgramRunOptions options{
        .progress = stop_at_first_report,
        .stop = stop.get_token(),
        .checkpoint = {{scratch.path("saved"), 0, true, std::chrono::minutes(2)}}};
    check_error(status_of([&] { train(whole, on_one_card(whole, limit), options); }),
                Code::cancelled, {"is saved in"});
    options.stop = {};
    CHECK(std::ranges::equal(train(whole, on_one_card(whole, small_memory - limit), options),
                             expected, same_bits));
  }
}

TEST_CASE("a field stays on a card only where it leaves room for the others", "[simulated]") {
  constexpr std::size_t field_bytes = job_rows * RegressionJob::row_bytes;
  const RegressionJob job(job_rows);
  // In units of the field. If it stays, it goes up once to each GPU. If not, each of the four
  // passes sends it once in shares, and the two of `test` once more to cpu:0.
  const auto fields_sent = [&](const char* ranks, const char* batch, std::size_t card_bytes) {
    const Program program = job.program({{"ranks", ranks}, {"batch", batch}});
    const auto driver = running_driver({.memory_bytes = card_bytes});
    {
      Runtime runtime = runtime_on(driver, on_one_card(program, 0));
      program.run(runtime).get();
    }
    CHECK(driver->leftovers() == 0);
    return driver->counts().bytes_to_cards / field_bytes;
  };
  CHECK(fields_sent("1", "32", 3 * field_bytes) == 1);
  CHECK(fields_sent("3", "32", 9 * field_bytes) == 3);
  // GPUs that share a card share its memory.
  CHECK(fields_sent("3", "32", 3 * field_bytes) == 6);
  // The values of a large batch leave no room.
  CHECK(fields_sent("1", "140", 3 * field_bytes) == 6);
  // Two buffers of a batch that is the whole field would take more than the field.
  CHECK(fields_sent("1", "2000", 6 * field_bytes) == 1);
}

TEST_CASE("the next batch's copy is queued before the present step has run", "[simulated]") {
  const RegressionJob job(job_rows);
  const Program program = job.program({{"batch", "24"}, {"steps", "3"}});
  constexpr std::size_t batch_bytes = 24 * RegressionJob::row_bytes;
  const auto driver = stepped_driver();
  Runtime runtime = runtime_on(driver, on_one_card(program, small_memory));
  const Future<ProgramResult> done = program.run(runtime);
  // The card has run nothing yet. The small field, which stays on it, is less than a batch.
  CHECK(driver->counts().bytes_to_cards / batch_bytes == 2);
  while (!done.ready()) {
    if (!driver->step()) std::this_thread::yield();
  }
  CHECK(done.wait().ok());
  CHECK(driver->counts().host_waits == 0);
}

TEST_CASE("a GPU without room for two shares of a batch refuses the program") {
  const RegressionJob job(job_rows);
  const Program program = job.program({{"batch", "200"}});
  check_error(status_of([&] { train(program, on_one_card(program, small_memory)); }),
              Code::resource_exhausted, {"cpu:0", "a batch", "f32[200,64]"});
}

TEST_CASE("a fault on the card ends a job whose data is streamed", "[simulated]") {
  const RegressionJob job(job_rows);
  const Program program = job.program({});
  const auto driver = stepped_driver();
  Runtime runtime = runtime_on(driver, on_one_card(program, small_memory));
  const Future<ProgramResult> done = program.run(runtime);
  const std::size_t bytes = GENERATE(0, 20'000, 50'000);
  while (driver->counts().bytes_to_cards < bytes && !done.ready()) {
    if (!driver->step()) std::this_thread::yield();
  }
  driver->break_card(0);
  check_error(done.wait(), Code::unavailable, {"the simulated card is broken"});
}

}  // namespace
}  // namespace rondo::test
