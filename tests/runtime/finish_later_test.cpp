// Kernels that hand their work to the host, and end when that does.

#include <array>
#include <atomic>
#include <latch>
#include <thread>

#include "ops/support.hpp"
#include "partners.hpp"

namespace rondo::test {
namespace {

using Numbers = std::vector<std::int64_t>;

/// One call of the op Later, which means to double an integer. The test does that work.
struct LaterCall {
  const std::int64_t* input = nullptr;
  std::int64_t* result = nullptr;
  std::latch started{1};
  std::latch cancelled{1};
  std::once_flag once;
  Promise<void> promise{[this] { std::call_once(once, [this] { cancelled.count_down(); }); }};

  void finish() {
    started.wait();
    *result = 2 * *input;
    promise.set_value();
  }
};

/// Each member takes the call of its rank, and then calls `more`.
OpRegistry with_later(std::span<LaterCall> later_calls, const Kernel& more = {}) {
  const Kernel kernel = [later_calls, more](KernelContext& context) {
    LaterCall& later_call = later_calls[context.rank()];
    later_call.input = context.input(0).elements<std::int64_t>().data();
    later_call.result = context.allocate_result(0).mutable_elements<std::int64_t>().data();
    context.finish_later(later_call.promise.future());
    later_call.started.count_down();
    if (more) more(context);
  };
  OpRegistry registry = OpRegistry::builtin();
  registry.add({.name = "Later",
                .min_inputs = 1,
                .max_inputs = 1,
                .kernels = {ops::cpu_kernel({DType::i64}, kernel)}});
  return registry;
}

/// Gives -2 x on cpu:0.
Graph doubler(LaterCall& later_call, const Kernel& more = {}) {
  Sketch sketch(Group::of_cpus(1), with_later({&later_call, 1}, more));
  return sketch.finish({sketch.op("Neg", {sketch.op("Later", {fed_integer(sketch, 0)})})});
}

/// With one thread, a task that is submitted now starts after the kernel that is running has ended.
void let_kernel_end(Runtime& runtime) {
  runtime.submit(cpu(0), [] {}).get();
}

TEST_CASE("work that ends later holds no thread, and its readers see what it wrote") {
  std::array<LaterCall, 3> later_calls;
  Runtime runtime({.cpus = 3, .threads = 1});
  Sketch sketch(runtime.devices(), with_later(later_calls));
  const ValueRef fed = sketch.constants(runtime.devices(), {integer(1), integer(20), integer(300)});
  const ValueRef doubled = sketch.op("Later", {sketch.op("Neg", {fed})});
  const auto run = runtime.run(sketch.finish({doubled, sketch.op("AllReduce", {doubled})}));
  for (LaterCall& later_call : later_calls) later_call.started.wait();
  later_calls[2].finish();
  later_calls[0].finish();
  let_kernel_end(runtime);
  CHECK_FALSE(run.ready());
  later_calls[1].finish();
  CHECK(firsts_of<std::int64_t>(run.get()[0]) == Numbers{-2, -40, -600});
  CHECK(firsts_of<std::int64_t>(run.get()[1]) == Numbers{-642, -642, -642});
}

TEST_CASE("the work may end before its kernel does, or on a thread that outlives the runtime") {
  LaterCall at_once;
  const Graph quick = doubler(at_once, [&](KernelContext&) { at_once.finish(); });
  Runtime first({.cpus = 1});
  CHECK(integer_of(first.run(quick, {integer(7)})) == -14);
  for (std::int64_t round = 0; round < 50; ++round) {
    LaterCall later_call;
    const std::jthread host([&] { later_call.finish(); });
    Runtime runtime({.cpus = 1});
    CHECK(integer_of(runtime.run(doubler(later_call), {integer(round)})) == -2 * round);
  }
}

TEST_CASE("a node waits for all the work that it leaves") {
  LaterCall later_call;
  Promise<void> second;
  const Future<void> more = second.future();
  Runtime runtime({.cpus = 1, .threads = 1});
  const auto run =
      runtime.run(doubler(later_call, [&](KernelContext& context) { context.finish_later(more); }),
                  {integer(4)});
  const bool later_call_first = GENERATE(true, false);
  later_call_first ? later_call.finish() : second.set_value();
  later_call.started.wait();
  let_kernel_end(runtime);
  CHECK_FALSE(run.ready());
  later_call_first ? second.set_value() : later_call.finish();
  CHECK(integer_of(run) == -8);
}

TEST_CASE("work that fails, or is dropped, fails its run and cancels the other members' work") {
  std::array<LaterCall, 2> later_calls;
  Runtime runtime({.cpus = 2});
  Sketch sketch(runtime.devices(), with_later(later_calls));
  const ValueRef doubled = sketch.op("Later", {sketch.op("ReplicaId", {}, {}, runtime.devices())});
  const auto run = runtime.run(sketch.finish({sketch.op("AllReduce", {doubled})}));
  for (LaterCall& later_call : later_calls) later_call.started.wait();
  const bool drops = GENERATE(true, false);
  if (drops) {
    later_calls[1].promise = Promise<void>();
  } else {
    later_calls[1].promise.set_error({Code::unavailable, "the disk is gone"});
  }
  later_calls[0].cancelled.wait();
  CHECK_FALSE(run.ready());
  later_calls[0].finish();
  check_error(run.wait(), drops ? Code::cancelled : Code::unavailable,
              {"Later \"n1\" on cpu:1", drops ? "dropped" : "the disk is gone"});
  check_nothing_is_left(runtime);
}

TEST_CASE("a run that ends early cancels its work, and keeps the inputs until that has stopped") {
  const bool throws = GENERATE(true, false);
  const std::int64_t lent = 21;
  std::atomic<bool> released = false;
  LaterCall later_call;
  Runtime runtime({.cpus = 1});
  const Graph graph = doubler(later_call, [&](KernelContext&) {
    if (throws) throw Error(Code::out_of_range, "second thoughts");
  });
  const auto run =
      runtime.run(graph, {Tensor::borrow(&lent, DType::i64, {}, [&] { released = true; })});
  later_call.started.wait();
  if (!throws) run.cancel();
  later_call.cancelled.wait();
  CHECK_FALSE(run.ready());
  CHECK_FALSE(released);
  later_call.finish();
  check_error(run.wait(), throws ? Code::out_of_range : Code::cancelled);
  CHECK(released);
}

TEST_CASE("a runtime that ends cancels the work, and waits for it") {
  LaterCall later_call;
  std::optional<Future<Outputs>> run;
  const std::jthread host([&] {
    later_call.cancelled.wait();
    later_call.finish();
  });
  {
    Runtime runtime({.cpus = 1});
    run = runtime.run(doubler(later_call), {integer(3)});
    later_call.started.wait();
  }
  REQUIRE(run->ready());
  check_error(run->wait(), Code::cancelled, {"shutting down"});
}

TEST_CASE("a partner that waits for the host's work is late, and not in a deadlock") {
  LaterCall later_call;
  Watched watched(2);
  const Group& all = watched.runtime.devices();
  Sketch sketch(all, with_later({&later_call, 1}));
  const ValueRef doubled = sketch.op("Later", {fed_integer(sketch, 0)});
  const auto late = watched.runtime.run(
      sketch.finish({sketch.op("AllReduce", {doubled}, keyed(all, "sum"))}), {integer(5)});
  const auto early = watched.runtime.run(summand(all, 1), {integer(100)});
  for (int report = 0; report < 30; ++report) watched.await("stalled");
  later_call.finish();
  CHECK(integer_of(early) == 110);
  CHECK(integer_of(late) == 110);
}

TEST_CASE("a state op cannot finish later") {
  OpRegistry registry = OpRegistry::builtin();
  OpDefinition op = *registry.find("Read");
  op.name = "ReadLater";
  Promise<void> work;
  op.kernels = {ops::cpu_kernel(
      {DType::i64}, [&](KernelContext& context) { context.finish_later(work.future()); })};
  registry.add(op);
  Runtime runtime({.cpus = 1});
  Sketch sketch(runtime.devices(), registry);
  sketch.state("ReadLater", counter("n", cpu(0)));
  check_error(runtime.run(sketch.finish()).wait(), Code::invalid_argument,
              {"ReadLater", "cannot finish later"});
}

}  // namespace
}  // namespace rondo::test
