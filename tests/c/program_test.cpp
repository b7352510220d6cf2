#include "c/support.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

constexpr const char* scaled = R"(
params: {scale: 1, times: 1}
devices: {cpu: 2}
nodes:
  - {name: x, op: Constant, device: all, dtype: f32, values: [[1, 2], [10, 20]]}
  - {name: scale, op: Constant, dtype: f32, value: $scale}
  - {name: product, op: Mul, inputs: [x, scale]}
outputs: [product]
run:
  - {graph: main, repeat: $times}
)";

Owned<rondo_program> program_of(const char* text, rondo_param param) {
  const rondo_load_options options{sizeof options, text, &param, 1};
  Owned<rondo_program> program;
  ok(rondo_program_load("scaled.yaml", &options, program.out()));
  return program;
}

TEST_CASE("a program takes params, runs on the devices that it names, and gives its outputs") {
  const auto program = program_of(scaled, {"scale", "3"});
  Owned<rondo_placement> devices;
  ok(rondo_program_devices(program, devices.out()));
  const rondo_runtime_options options{.size = sizeof options, .devices = devices};
  Owned<rondo_runtime> runtime;
  ok(rondo_runtime_create(&options, runtime.out()));
  Owned<rondo_future> run;
  ok(rondo_program_run(program, runtime, nullptr, run.out()));
  Owned<rondo_tensor> tensor;
  ok(rondo_program_output(run, "product", 1, tensor.out()));
  CHECK(floats(tensor) == Floats{30, 60});
  fails(rondo_program_output(run, "product", 2, tensor.out()), Code::out_of_range, {"rank 2"});
  fails(rondo_program_output(run, "produce", 0, tensor.out()), Code::not_found, {"product"});

  ok(rondo_value_future(value_of(runtime, {1}), run.out()));
  refused(rondo_program_output(run, "product", 0, tensor.out()), {"rondo_program_run"});
}

TEST_CASE("a program's file is read, with its data, and gives its metrics") {
  const Scratch folder;
  folder.write("rows.idx", std::string("\0\0\x08\x01\0\0\0\x02\x03\x04", 10));
  const auto file = folder.write("mean.yaml", R"(
devices: {cpu: 1}
datasets: {rows: {batch: 2, fields: {x: {file: rows.idx, dtype: u8}}}}
graphs:
  test: {dataset: rows, nodes: [{name: x, op: Batch, field: x}], metrics: {mean: x}}
)");
  Owned<rondo_program> program;
  ok(rondo_program_load(file.c_str(), nullptr, program.out()));
  const auto runtime = runtime_with(1);
  Owned<rondo_future> run;
  ok(rondo_program_run(program, runtime, nullptr, run.out()));
  double mean = 0;
  ok(rondo_program_metric(run, "test_mean", &mean));
  CHECK(mean == 3.5);
}

TEST_CASE("a program's run ends at a cancel or at its time limit") {
  const auto program = program_of(scaled, {"times", "1000000000"});
  const auto runtime = runtime_with(2);
  Owned<rondo_future> run;
  ok(rondo_program_run(program, runtime, nullptr, run.out()));
  ok(rondo_future_cancel(run));
  fails(rondo_future_wait(run), Code::cancelled, {});

  const rondo_run_options options{sizeof options, 0.01};
  // The limit may pass while the graphs are being planned.
  rondo_error* const early = rondo_program_run(program, runtime, &options, run.out());
  fails(early != nullptr ? early : rondo_future_wait(run), Code::deadline_exceeded, {});
}

TEST_CASE("a program's fault is given with its place") {
  Owned<rondo_program> program;
  const rondo_load_options options{sizeof options, "devices: {cpu: 1}\nnodes: 7\n"};
  refused(rondo_program_load("bad.yaml", &options, program.out()), {"bad.yaml:2:"});
}

TEST_CASE("the plug-ins in the options are loaded") {
  const char* const path = "/no/such/plugin.so";
  const rondo_load_options load{sizeof load, scaled, nullptr, 0, &path, 1};
  Owned<rondo_program> program;
  fails(rondo_program_load("scaled.yaml", &load, program.out()), Code::not_found, {path});
  const rondo_runtime_options options{.size = sizeof options, .plugins = &path, .plugin_count = 1};
  Owned<rondo_runtime> runtime;
  fails(rondo_runtime_create(&options, runtime.out()), Code::not_found, {path});
}

}  // namespace
}  // namespace rondo::test
