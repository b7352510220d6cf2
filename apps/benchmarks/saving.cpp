// One round of how long saving 1 GiB holds a job, and of its limit: `memcpy` on one thread, between
// buffers that have been used before. Costs are in milliseconds.

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "figures.hpp"
#include "rondo/rondo.hpp"

namespace rondo::benchmarks {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int64_t saved_count = std::int64_t{1} << 28;
constexpr std::size_t steps_to_save = 4;

// The step writes to every element, as training does. `Mark` notes when it starts and ends.
constexpr std::string_view saving_program = R"(
devices: {cpu: 1}
variables: [{name: w, dtype: f32, shape: [268435456], value: 0}]
graphs:
  step:
    nodes:
      - {name: one, op: Constant, dtype: f32, value: 1}
      - {name: start, op: Mark, inputs: [one]}
      - {name: old, op: Read, variable: w, after: [start]}
      - {name: new, op: Add, inputs: [old, one]}
      - {name: update, op: Assign, variable: w, inputs: [new]}
      - {name: end, op: Mark, inputs: [one], after: [update]}
run: [{graph: step, repeat: 5}]
)";

double milliseconds_of(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

double time_copy() {
  Tensor from(DType::f32, {saved_count});
  Tensor to(DType::f32, {saved_count});
  for (Tensor* each : {&from, &to}) std::memset(each->mutable_data(), 1, each->bytes());
  Clock::duration best = Clock::duration::max();
  for (int turn = 0; turn < 3; ++turn) {
    const Clock::time_point start = Clock::now();
    std::memcpy(to.mutable_data(), from.data(), from.bytes());
    best = std::min(best, Clock::now() - start);
  }
  return milliseconds_of(best);
}

// A save holds the job from the end of one step to the start of the next.
void time_program(const std::filesystem::path& path) {
  std::vector<Clock::time_point> marks;
  LoadOptions loading;
  Kernel mark = [&](KernelContext& context) {
    marks.push_back(Clock::now());
    context.set_result(0, context.input(0));
  };
  loading.registry.add(
      {.name = "Mark",
       .min_inputs = 1,
       .max_inputs = 1,
       .kernels = {{DeviceKind::cpu, {DType::f32}, [&](auto&&...) { return mark; }}}});
  Runtime runtime({.cpus = 1});
  const Program program = Program::parse(saving_program, "saving", loading);
  marks.push_back(Clock::now());
  program.run(runtime, {.checkpoint = CheckpointOptions{.path = path, .every = steps_to_save}})
      .get();
  const auto gap_after = [&](std::size_t steps) {
    return milliseconds_of(marks.at(2 * steps + 1) - marks.at(2 * steps));
  };
  report("saving", "Rondo", gap_after(steps_to_save));
  report("saving", "start", gap_after(0));
}

// The call copies nothing, but makes the next update take new memory.
void time_host(const std::filesystem::path& path) {
  Runtime runtime({.cpus = 1});
  const Variable weights({.name = "w", .shapes = {{saved_count}}, .values = {Tensor::scalar(0.F)}});
  GraphBuilder builder(runtime.devices());
  const ValueRef one = builder.add(
      {.op = "Constant", .attributes = {{"dtype", DType::f32}, {"value", Tensor::scalar(1.F)}}});
  const ValueRef old = builder.add({.op = "Read", .attributes = {{"variable", weights}}});
  const ValueRef sum = builder.add({.op = "Add", .inputs = {old, one}});
  builder.add({.op = "Assign", .inputs = {sum}, .attributes = {{"variable", weights}}});
  const Graph update = std::move(builder).build();
  const auto time_step = [&](bool saves) {
    const Clock::time_point start = Clock::now();
    if (saves) std::ignore = save_checkpoint_async(runtime, path, {weights});
    runtime.run(update).get();
    return Clock::now() - start;
  };
  time_step(false);
  time_step(false);
  const Clock::duration plain = time_step(false);
  report("saving", "host", milliseconds_of(time_step(true) - plain));
}

void play_saving(const Round& /*round*/) {
  const std::filesystem::path path = fmt::format("rondo-benchmark-{}.safetensors", getpid());
  report("saving", "limit", time_copy());
  time_program(path);
  time_host(path);
  remove(path);
}

}  // namespace
}  // namespace rondo::benchmarks

int main(int count, char** words) {
  return rondo::benchmarks::play_round(count, words, rondo::benchmarks::play_saving);
}
