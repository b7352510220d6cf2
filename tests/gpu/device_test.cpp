// A GPU as a device, on any card.

#include <dlpack/dlpack.h>

#include <bit>

#include "gpus.hpp"
#include "ops/support.hpp"
#include "rondo/ops.hpp"
#include "rondo/replica.hpp"
#include "rondo/rondo.h"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

using Int64s = std::vector<std::int64_t>;

const Group mixed("all", {cpu(0), gpu(0), gpu(1)});

ValueRef input_of(Sketch& sketch, const TensorType& type, const Placement& placement) {
  const Integers shape(type.shape.begin(), type.shape.end());
  return sketch.op("Input", {}, {{"dtype", type.dtype}, {"shape", shape}}, placement);
}

TEST_CASE("a value goes from device to device whole, in one piece or in many") {
  Random random(1);
  for (const std::int64_t count : {0, 1, 999, 1000, 1001, 20'001}) {
    CAPTURE(count);
    Runtime runtime = gpu_runtime({.devices = mixed}, {.staging_bytes = 1000, .inline_bytes = 8});
    const Tensor value = random.tensor(DType::u8, {count});
    Sketch sketch(mixed);
    ValueRef moved = input_of(sketch, value.type(), gpu(0));
    for (const Device device : {gpu(1), cpu(0), gpu(1), gpu(0)})
      moved = sketch.op("Neg", {moved}, {}, device);
    CHECK(same_bits(runtime.run(sketch.finish({moved}), {value}).get()[0][0].tensor, value));
  }
}

TEST_CASE("an output that stays on its GPU can be fed again, and outlives the runtime") {
  Tensor kept;
  {
    Runtime runtime = gpu_runtime({.devices = mixed});
    kept = Tensor::of<std::int64_t>({2}, {1, 2});
    for (const Device device : {gpu(0), gpu(0), gpu(1), cpu(0), gpu(1)}) {
      Sketch sketch(mixed);
      const ValueRef x = input_of(sketch, kept.type(), device);
      const Graph twice = sketch.finish({sketch.op("Add", {x, x})});
      kept = runtime.run(twice, {kept}, {.keeps_on_gpu = true}).get()[0][0].tensor;
      CHECK(kept.card().has_value() == (device.kind == DeviceKind::gpu));
    }
  }
  check_error(status_of([&] { std::ignore = kept.elements<std::int64_t>(); }),
              Code::invalid_argument, {"i64[2] is on card", "to_host"});
  CHECK(values_of<std::int64_t>(kept.to_host()) == Int64s{32, 64});

  Runtime without_gpus({.cpus = 1});
  Sketch sketch(without_gpus.devices());
  check_error(
      without_gpus.run(sketch.finish({input_of(sketch, kept.type(), cpu(0))}), {kept}).wait(),
      Code::invalid_argument, {"where this runtime has no device"});
  check_error(status_of([&] { constant(without_gpus, kept); }), Code::invalid_argument,
              {"is on a card"});
  check_error(
      status_of([&] { Variable({.dtype = DType::i64, .shapes = {{2}}, .values = {kept}}); }),
      Code::invalid_argument, {"is on a card"});
}

TEST_CASE("eager values stay on their GPUs until they are read") {
  Runtime runtime = gpu_runtime({.devices = mixed});
  const Value rank = replica_id(runtime, mixed);
  const Value sum = all_reduce(rank * rank + 1);
  CHECK(values_of<std::int64_t>(sum.get(2)) == Int64s{8});
  CHECK(values_of<std::int64_t>(sum.future().get()[1]) == Int64s{8});
  const Tensors in_place = sum.future_on_gpu().get();
  CHECK((!in_place[0].card() && in_place[1].card() && in_place[2].card()));
}

TEST_CASE("a variable on a GPU starts filled, and a value once given does not change") {
  Runtime runtime = gpu_runtime({.devices = mixed});
  const Variable total(
      {.placement = gpu(0), .dtype = DType::i64, .shapes = {{5}}, .values = {integer(7)}});
  Sketch sketch(mixed);
  const ValueRef before = sketch.state("Read", total);
  const Graph graph = sketch.finish({before, sketch.state("AssignAdd", total, {before})});
  const Outputs first = runtime.run(graph, {}, {.keeps_on_gpu = true}).get();
  CHECK(values_of<std::int64_t>(runtime.run(graph).get()[1][0].tensor) == Int64s(5, 28));
  CHECK(values_of<std::int64_t>(first[0][0].tensor.to_host()) == Int64s(5, 7));
  CHECK(values_of<std::int64_t>(first[1][0].tensor.to_host()) == Int64s(5, 14));
}

TEST_CASE("bad data on a GPU gives the CPU's error, and reaches no variable, task or partner") {
  const auto outcome_on = [](Device device) {
    Runtime runtime = gpu_runtime({.devices = mixed});
    const Variable total = counter("total", device, 5);
    std::atomic<bool> has_run = false;
    Sketch sketch(mixed);
    const ValueRef quotient = sketch.op(
        "Div", {sketch.constant(device, integer(-42)), sketch.constant(device, integer(0))});
    const ValueRef later = sketch.op("Neg", {quotient});
    sketch.state("AssignAdd", total, {later});
    sketch.add({.task = [&] { has_run = true; }, .placement = device, .after = {later}});
    sketch.op("Send", {later}, {{"to", gpu(1)}, {"key", std::string("k")}});
    Sketch partner(mixed);
    const Graph receiving = partner.finish({partner.op(
        "Recv", {},
        {{"from", device}, {"key", std::string("k")}, {"dtype", DType::i64}, {"shape", Integers{}}},
        gpu(1))});
    const Future<Outputs> received = runtime.run(receiving);
    std::string message = runtime.run(sketch.finish()).wait().message();
    check_error(received.wait(), Code::invalid_argument, {"division of -42 by zero"});
    CHECK_FALSE(has_run);
    Sketch reading(mixed);
    const Graph read = reading.finish({reading.state("Read", total)});
    CHECK(firsts_of<std::int64_t>(runtime.run(read).get()[0]) == Int64s{5});
    return message.replace(message.find(to_string(device)), 5, "here");
  };
  CHECK(outcome_on(gpu(0)) == outcome_on(cpu(0)));
}

TEST_CASE("an Assert on a GPU guards a later node that would fail on the host") {
  Runtime runtime = gpu_runtime({.devices = mixed});
  OpRegistry registry = OpRegistry::builtin();
  const Kernel late = [](KernelContext&) { throw Error(Code::internal, "too late"); };
  registry.add({.name = "Probe",
                .min_inputs = 1,
                .max_inputs = 1,
                .kernels = {ops::gpu_kernel({DType::i64}, late)}});
  Sketch sketch(mixed, registry);
  const ValueRef one = sketch.constant(gpu(0), integer(1));
  const ValueRef guard =
      sketch.op("Assert", {sketch.op("Less", {one, one})}, {{"message", std::string("guarded")}});
  sketch.add({.op = "Probe", .inputs = {one}, .after = {guard}});
  const Graph graph = sketch.finish();
  for (int round = 0; round < 20; ++round)
    check_error(runtime.run(graph).wait(), Code::failed_precondition, {"guarded"});
}

TEST_CASE("a tensor cannot be borrowed on a stream that differs from thread to thread") {
  const float element = 0;
  const auto per_thread = std::bit_cast<void*>(std::uintptr_t{2});
  check_error(status_of([&] {
                std::ignore = Tensor::borrow_gpu(&element, DType::f32, {}, {0, per_thread});
              }),
              Code::invalid_argument, {"cudaStreamPerThread"});
}

TEST_CASE("running out of a GPU's memory is an error, and the runtime goes on") {
  Runtime runtime = gpu_runtime({.devices = mixed, .gpu_memory_limit = 1 << 20});
  const auto fill = [&](std::int64_t count) {
    Sketch sketch(mixed);
    const ValueRef filled = sketch.op(
        "Constant", {}, {{"dtype", DType::i64}, {"value", integer(1)}, {"shape", Integers{count}}},
        gpu(1));
    return runtime.run(sketch.finish({filled})).wait();
  };
  CHECK(fill(100'000).ok());
  check_error(fill(200'000), Code::resource_exhausted, {"gpu:1", "i64[200000]"});
  CHECK(fill(120'000).ok());
}

TEST_CASE("an op without a GPU kernel is refused by name before anything runs") {
  std::atomic<int> calls = 0;
  const OpRegistry registry = with_probe([&](KernelContext&) { ++calls; });
  Sketch named(mixed, registry);
  check_error(status_of([&] { named.op("Probe", {named.constant(gpu(0), integer(1))}); }),
              Code::unimplemented, {"Probe", "no gpu kernel for i64"});

  Runtime runtime = gpu_runtime({.devices = Group::of_cpus(2), .cards = {{cpu(1), 0}}});
  Sketch placed(runtime.devices(), registry);
  placed.op("Probe", {placed.constant(runtime.devices(), integer(1))});
  check_error(runtime.run(placed.finish()).wait(), Code::unimplemented, {"Probe", "no gpu kernel"});
  CHECK(calls == 0);
}

TEST_CASE("collectives give the CPU's bits on GPUs, in mixed groups, and in large ones") {
  const auto results_on = [](const Group& group, DType dtype, const Attributes& terms) {
    Random random(7);
    Tensors inputs;
    while (inputs.size() < group.size()) inputs.push_back(random.tensor(dtype, {37, 3}));
    Runtime runtime = gpu_runtime({.devices = group});
    Sketch sketch(group);
    const ValueRef x = sketch.constants(group, inputs);
    const ValueRef parts = sketch.op("AllToAll", {x});
    const Graph graph =
        sketch.finish({sketch.op("AllReduce", {x}, terms),
                       sketch.op("ReduceScatter", {x}, {{"reduce", *terms.find("reduce")}}),
                       sketch.op("Broadcast", {x}, {{"root", std::int64_t{1}}}),
                       sketch.op("AllGather", {x}),
                       sketch.op("Shift", {x}, {{"wrap", false}}),
                       parts,
                       {parts.node, 1}});
    Tensors results;
    for (const auto& output : runtime.run(graph).get()) {
      for (const Component& component : output) results.push_back(component.tensor);
    }
    return results;
  };
  Random random(3);
  for (const Group& group : {of_gpus(2), of_gpus(5), mixed, of_gpus(17)}) {
    for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64, DType::i8}) {
      for (const std::string algorithm : {"ring", "direct"}) {
        const std::string reduce =
            std::array{"sum", "prod", "min", "max", "mean"}[random.integer(0, 3 + is_float(dtype))];
        CAPTURE(group.size(), name_of(dtype), algorithm, reduce);
        const Attributes terms{{"reduce", reduce}, {"algorithm", algorithm}};
        CHECK(std::ranges::equal(results_on(group, dtype, terms),
                                 results_on(Group::of_cpus(group.size()), dtype, terms),
                                 same_bits));
      }
    }
  }
  for (const DType dtype : {DType::boolean, DType::i8, DType::i64}) {
    for (const std::string reduce : {"sum", "prod", "bit_and", "bit_or", "bit_xor"}) {
      CAPTURE(name_of(dtype), reduce);
      const Attributes terms{{"reduce", reduce}};
      CHECK(std::ranges::equal(results_on(of_gpus(3), dtype, terms),
                               results_on(Group::of_cpus(3), dtype, terms), same_bits));
    }
  }
}

TEST_CASE("a replica's memory on the wrong card is refused") {
  Runtime runtime = gpu_runtime({.devices = mixed});
  float element = 0;
  const View view = View(&element, DType::f32, {}).on_gpu({99});
  const auto outcome_on = [&](Device device) {
    return runtime.attach(Group("one", {device}), 0).all_reduce("k", view).wait();
  };
  check_error(outcome_on(cpu(0)), Code::invalid_argument, {"on card 99", "a CPU"});
  check_error(outcome_on(gpu(0)), Code::invalid_argument, {"on card 99", "is on card 0"});
}

TEST_CASE("DLPack carries a tensor on a card both ways, with no copy") {
  std::array<float, 2> elements{};
  std::int64_t extent = 2;
  DLManagedTensor theirs{
      .dl_tensor = {elements.data(), {kDLCUDA, 3}, 1, {kDLFloat, 32, 1}, &extent}};
  rondo_tensor* tensor = nullptr;
  REQUIRE(rondo_tensor_from_dlpack(&theirs, &tensor) == nullptr);
  std::int32_t card = -1;
  REQUIRE(rondo_tensor_card(tensor, &card) == nullptr);
  CHECK(card == 3);
  DLManagedTensor* ours = nullptr;
  REQUIRE(rondo_tensor_to_dlpack(tensor, &ours) == nullptr);
  CHECK((ours->dl_tensor.device.device_type == kDLCUDA && ours->dl_tensor.device.device_id == 3));
  CHECK(ours->dl_tensor.data == elements.data());
  ours->deleter(ours);
  rondo_release(tensor);
}

}  // namespace
}  // namespace rondo::test
