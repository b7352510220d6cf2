// Plain callables: as nodes of a graph, and submitted to a device.

#include <atomic>
#include <latch>
#include <random>
#include <stdexcept>

#include "partners.hpp"

namespace rondo::test {
namespace {

TEST_CASE("each task of a random graph runs once a run, after those that it names") {
  std::mt19937 random(GENERATE(1, 2, 3));
  Runtime runtime({.cpus = 3});
  GraphBuilder builder(runtime.devices());
  // Plain integers, so that a missing order is also a race.
  std::vector<std::uint64_t> values(200);
  std::vector<std::function<void()>> tasks;
  for (std::size_t index = 0; index < values.size(); ++index) {
    std::vector<ValueRef> after(index == 0 ? 0 : random() % 4);
    for (ValueRef& earlier : after) earlier.node = random() % index;
    tasks.emplace_back([&values, index, after] {
      values[index] += index + 1;
      for (const ValueRef& earlier : after) values[index] += 3 * values[earlier.node];
    });
    builder.add({.task = tasks.back(),
                 .nanoseconds = random() % 2 == 0 ? std::optional(50.0) : std::nullopt,
                 .placement = cpu(static_cast<int>(random() % 3)),
                 .after = after});
  }
  const Graph graph = std::move(builder).build();
  for (int run = 0; run < 3; ++run) runtime.run(graph).get();
  const std::vector<std::uint64_t> got = values;
  std::ranges::fill(values, 0);
  for (int run = 0; run < 3; ++run) {
    for (const auto& task : tasks) task();
  }
  CHECK(got == values);
}

TEST_CASE("a task on a group runs once a member, in order with the ops around it") {
  std::atomic<int> kernels = 0;
  std::atomic<int> tasks = 0;
  std::atomic<int> tasks_seen = 0;
  Runtime runtime({.cpus = 4});
  const Group trio("trio", {cpu(3), cpu(1), cpu(2)});
  Sketch sketch(runtime.devices(), with_probe([&](KernelContext&) {
                  ++kernels;
                  tasks_seen += tasks;
                }));
  const ValueRef before = sketch.op("Probe", {sketch.constant(cpu(0), integer(1))});
  const ValueRef task =
      sketch.add({.task = [&] { tasks += 10 * kernels; }, .placement = trio, .after = {before}});
  sketch.op("Probe", {before}, {}, cpu(0), {task});
  runtime.run(sketch.finish()).get();
  CHECK(tasks == 30);
  CHECK(tasks_seen == 30);
}

TEST_CASE("a task that throws fails its run by name, and what is after it is skipped") {
  bool reached = false;
  Runtime runtime({.cpus = 2});
  GraphBuilder builder(runtime.devices());
  const ValueRef load = builder.add({.name = "load",
                                     .task = [] { throw Error(Code::not_found, "no such shard"); },
                                     .placement = cpu(1)});
  builder.add({.task = [&] { reached = true; }, .after = {load}});
  check_error(runtime.run(std::move(builder).build()).wait(), Code::not_found,
              {"task \"load\" on cpu:1", "no such shard"});
  CHECK_FALSE(reached);
}

TEST_CASE("a task has no op, no inputs and no result") {
  Sketch sketch(Group::of_cpus(1));
  const ValueRef number = sketch.constant(cpu(0), integer(1));
  const ValueRef task = sketch.add({.name = "sweep", .task = [] {}});
  const auto check_refused = [](std::string_view words, FunctionRef<void()> action) {
    check_error(status_of(action), Code::invalid_argument, {words});
  };
  check_refused("no op", [&] { sketch.add({.op = "Neg", .task = [] {}}); });
  check_refused("no inputs", [&] { sketch.add({.task = [] {}, .inputs = {number}}); });
  check_refused("\"sweep\" has 0 results", [&] { sketch.op("Neg", {task}); });
  check_refused("\"sweep\" has 0 results", [&] { sketch.output(task); });
  CHECK(sketch.size() == 2);
}

TEST_CASE("a submitted task gives its value, and may own what cannot be copied") {
  Runtime runtime({.cpus = 3});
  std::vector<Future<int>> squares;
  std::vector<int> wanted;
  for (int number = 0; number < 300; ++number) {
    squares.push_back(runtime.submit(
        cpu(number % 3), [owned = std::make_unique<int>(number)] { return *owned * *owned; }));
    wanted.push_back(number * number);
  }
  CHECK(when_all(squares).get() == wanted);
  const auto boxed = runtime.submit(cpu(0), [] { return std::make_unique<int>(7); });
  CHECK(*boxed.get() == 7);
}

TEST_CASE("a submitted task may submit another, but not wait for it") {
  Runtime runtime({.cpus = 2, .threads = 1});
  const auto inner = [&] { return runtime.submit(cpu(1), [] { return 5; }); };
  CHECK(runtime.submit(cpu(0), inner).get() == 5);
  check_error(runtime.submit(cpu(0), [&] { return inner().get(); }).wait(),
              Code::failed_precondition, {"task on cpu:0", "wait"});
}

TEST_CASE("what a submitted task throws comes through its future, as does a wrong device") {
  Runtime runtime({.cpus = 2});
  check_error(runtime.submit(cpu(1), [] { throw std::runtime_error("oops"); }).wait(),
              Code::internal, {"task on cpu:1", "oops"});
  check_error(runtime.submit(cpu(2), [] {}).wait(), Code::not_found, {"cpu:2"});
  CHECK(runtime.submit(cpu(1), [] { return 1; }).get() == 1);
}

TEST_CASE("a submitted task that is cancelled before it starts is never called, and is let go") {
  std::latch started(1);
  std::latch may_end(1);
  const auto calls = std::make_shared<int>(0);
  {
    Runtime runtime({.cpus = 1, .threads = 1});
    const auto ahead = runtime.submit(cpu(0), [&] {
      started.count_down();
      may_end.wait();
    });
    started.wait();
    const auto behind = runtime.submit(cpu(0), [calls] { ++*calls; });
    behind.cancel();
    may_end.count_down();
    check_error(behind.wait(), Code::cancelled);
    CHECK(ahead.wait().ok());
  }
  CHECK(*calls == 0);
  CHECK(calls.use_count() == 1);
}

}  // namespace
}  // namespace rondo::test
