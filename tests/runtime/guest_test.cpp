// A runtime as a guest in somebody else's process.

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "heap.hpp"
#include "rondo/function.hpp"
#include "rondo/ops.hpp"
#include "runtime/replica/replicas.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

// Uses replicas, the pool and the timers.
void work(Runtime& runtime, std::size_t count) {
  runtime
      .replicate(runtime.devices(),
                 [&](Replica& self) {
                   Numbers data = numbers(self.rank(), count);
                   self.all_reduce("sum", data, Reduce::sum, {.timeout = 1h}).get();
                   expect(data == summed(self.ranks(), count));
                 })
      .get();
  const auto twice = runtime.function([](const Value& x) { return x + x; });
  expect(twice(runtime.value(integer(21))).get().elements<std::int64_t>()[0] == 42);
}

TEST_CASE("two runtimes work side by side, one inside the host's own TBB work") {
  Status beside;
  std::jthread other([&] {
    beside = status_of([] {
      Runtime runtime({.cpus = 3});
      for (int step = 0; step < 40; ++step) work(runtime, 20'000);
    });
  });
  tbb::task_arena arena(2);
  const Status inside = status_of([&] {
    arena.execute([] {
      tbb::task_group hosts;
      hosts.run_and_wait([&] {
        Runtime runtime({.cpus = 2});
        tbb::parallel_for(0, 40, [&](int) { work(runtime, 20'000); });
        hosts.cancel();
        work(runtime, 20'000);
      });
    });
  });
  other.join();
  check_error(inside, Code::ok);
  check_error(beside, Code::ok);
}

std::ptrdiff_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

std::ptrdiff_t mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator(maps), {}, '\n');
}

void check_starts_leak_nothing(int starts) {
  const auto start_and_stop = [](int times) {
    for (int time = 0; time < times; ++time) {
      Runtime runtime({.cpus = 3});
      work(runtime, 10);
    }
  };
  start_and_stop(10);
  const std::size_t bytes = heap_bytes_in_use();
  const std::ptrdiff_t files = entries_in("/proc/self/fd");
  const std::ptrdiff_t threads = entries_in("/proc/self/task");
  start_and_stop(starts);
  CHECK(heap_bytes_in_use() < bytes + 4096);
  CHECK(entries_in("/proc/self/fd") <= files);
  // TBB starts its workers when it likes, and a thread that has been joined is listed a while
  // longer.
  CHECK(entries_in("/proc/self/task") <= threads + 3 + std::thread::hardware_concurrency());
}

TEST_CASE("starts and stops leak no memory, file or thread") { check_starts_leak_nothing(50); }

TEST_CASE("1,000 starts and stops leak nothing", "[long]") {
  const std::ptrdiff_t before = mappings();
  check_starts_leak_nothing(1000);
  CHECK(mappings() < before + 500);
}

TEST_CASE("an idle runtime uses no CPU, even with replicas waiting") {
  Runtime runtime({.cpus = 4});
  work(runtime, 20'000);
  Promise<void> late;
  const Future<void> go = late.future();
  const Future<void> replicas = runtime.replicate(runtime.devices(), [&](Replica& self) {
    if (self.rank() == 0) go.get();
    self.barrier("step").get();
  });
  // Threads spin a moment before they sleep. One that never stopped would fail in every interval.
  const auto is_quiet = [] {
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(50ms);
    return std::clock() - start < CLOCKS_PER_SEC / 2000;
  };
  int intervals = 0;
  while (intervals < 200 && !is_quiet()) ++intervals;
  CHECK(intervals < 200);
  late.set_value();
  replicas.get();
}

TEST_CASE("a replica that blocks its thread is reported") {
  Watched watched(2);
  std::latch released(1);
  const Future<void> replicas =
      watched.runtime.replicate(watched.runtime.devices(), [&](Replica& self) {
        if (self.rank() == 1) released.wait();
      });
  CHECK(has(watched.await("the replica on cpu:1 has blocked"), "in place of a mutex"));
  released.count_down();
  check_error(replicas.wait(), Code::ok);
}

TEST_CASE("a task that blocks, and work left for later that never settles, are reported") {
  Watched watched(1);
  std::latch released(1);
  const Future<void> task = watched.runtime.submit(cpu(0), [&] { released.wait(); });
  CHECK(has(watched.await("has not ended after"), "cpu:0"));
  released.count_down();
  task.get();

  Promise<void> work;
  Kernel later = [settled = work.future()](KernelContext& context) {
    std::ignore = context.allocate_result(0);
    context.finish_later(settled);
  };
  OpRegistry registry = OpRegistry::builtin();
  registry.add(
      {.name = "Later",
       .min_inputs = 1,
       .max_inputs = 1,
       .kernels = {{.dtypes = {DType::i64}, .make = [&](const Attributes&) { return later; }}}});
  Sketch sketch(watched.runtime.devices(), registry);
  sketch.op("Later", {sketch.constant(cpu(0), integer(1))});
  const Future<Outputs> run = watched.runtime.run(sketch.finish());
  CHECK(has(watched.await("Later"), "has not ended after"));
  work.set_value();
  check_error(run.wait(), Code::ok);
}

TEST_CASE("calls go on when a join of them has been polled and dropped") {
  Runtime runtime({.cpus = 2});
  Promise<void> polled;
  check_replicas(runtime, [&, is_polled = polled.future()](Replica& self) {
    if (self.rank() == 1) is_polled.get();
    Numbers data = numbers(self.rank(), 3);
    const Future<void> sum = self.all_reduce("sum", data);
    const Future<void> barrier = self.barrier("step");
    if (self.rank() == 0) {
      expect(!when_all(sum, barrier.then([] {})).wait_for(0s));
      polled.set_value();
    }
    when_all(sum, barrier).get();
    expect(data == summed(2, 3));
  });
}

TEST_CASE("a forked child's waits are refused, and it can leave") {
  std::optional<Runtime> runtime(std::in_place, RuntimeOptions{.cpus = 2});
  std::optional<Replica> self(runtime->attach(runtime->devices(), 0));
  std::optional<Future<void>> pending = self->barrier("step");
  const pid_t child = fork();
  if (child == 0) {
    const bool is_told =
        has(pending->wait().message(), "forked child") &&
        has(runtime->replicate(runtime->devices(), [](Replica&) {}).wait().message(),
            "forked child");
    pending.reset();
    self.reset();
    runtime.reset();
    _exit(is_told ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  check_error(runtime->attach(runtime->devices(), 1).barrier("step").wait(), Code::ok);
}

}  // namespace
}  // namespace rondo::test
