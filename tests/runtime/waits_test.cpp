// Telling slow from stuck, and the ways in which a wait is ended.

#include <oneapi/tbb/global_control.h>

#include <latch>

#include "partners.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

// Joins the keys one after the other.
Graph chain(const Group& group, int device, const std::vector<std::string>& keys) {
  Sketch sketch(group);
  ValueRef value = sketch.constant(cpu(device), integer(1));
  for (const std::string& key : keys) value = sketch.op("AllReduce", {value}, keyed(group, key));
  return sketch.finish({value});
}

// From cpu:0 it joins the key "a" and assigns the sum, so it holds the variable while it waits.
Graph holder(const Group& group, const Variable& variable) {
  Sketch sketch(group);
  const ValueRef one = sketch.constant(cpu(0), integer(1));
  sketch.state("Assign", variable, {sketch.op("AllReduce", {one}, keyed(group, "a"))});
  return sketch.finish();
}

TEST_CASE("a partner that is only late gets stall reports, and no deadlock is claimed") {
  Watched watched(3);
  Runtime& runtime = watched.runtime;
  const Group& all = runtime.devices();
  const auto early = runtime.run(summand(all, 1), {integer(10)});
  // These take longer than the watchdog ever puts off looking.
  for (int report = 0; report < 30; ++report) {
    const std::string line = watched.await("stalled");
    CHECK(
        has(line, "key \"sum\" of group \"all\", use 1: cpu:1 is there (AllReduce \"n3\"), for "));
    CHECK(has(line, "cpu:0, cpu:2 are missing"));
  }
  const auto late = runtime.run(summand(all, 0), {integer(1)});
  CHECK(integer_of(runtime.run(summand(all, 2), {integer(100)})) == 111);
  CHECK(integer_of(early) == 111);
}

TEST_CASE("nor is one claimed while the partner is in a slow kernel") {
  Watched watched(2);
  Runtime& runtime = watched.runtime;
  const Group& all = runtime.devices();
  const auto early = runtime.run(chain(all, 0, {"a", "b"}));
  watched.await("stalled");
  Sketch slow(all, with_probe([&](KernelContext&) {
                for (int report = 0; report < 30; ++report) watched.await("stalled");
              }));
  ValueRef value = slow.op("Probe", {slow.constant(cpu(1), integer(2))});
  for (const char* key : {"a", "b"}) value = slow.op("AllReduce", {value}, keyed(all, key));
  CHECK(integer_of(runtime.run(slow.finish({value}))) == 6);
  CHECK(integer_of(early) == 6);
}

TEST_CASE("a cycle is a deadlock that says who waits for whom, and the runtime goes on") {
  Runtime runtime({.cpus = 2, .threads = GENERATE(1U, 2U)});
  const Group& all = runtime.devices();
  const auto bystander = runtime.run(summand(all, 0), {integer(1)});
  const auto one = runtime.run(chain(all, 0, {"a", "b"}));
  const auto other = runtime.run(chain(all, 1, {"b", "a"}));
  for (const auto& run : {one, other}) {
    check_error(
        run.wait(), Code::deadlock,
        {"key \"a\" of group \"all\", use 1: cpu:0 is there",
         "cpu:1 is missing, waiting for key \"b\"", "cpu:0 is missing, waiting for key \"a\""});
  }
  CHECK(integer_of(runtime.run(summand(all, 1), {integer(2)})) == 3);
  const auto next = runtime.run(chain(all, 0, {"a", "b"}));
  CHECK(integer_of(runtime.run(chain(all, 1, {"a", "b"}))) == 4);
}

TEST_CASE("a cycle through a variable's turn is a deadlock too") {
  Runtime runtime({.cpus = 2});
  const Group& all = runtime.devices();
  const Variable total = counter("total", cpu(0));
  Sketch second(all);
  second.op("AllReduce", {second.state("Read", total)}, keyed(all, "a"), cpu(1));
  const auto one = runtime.run(holder(all, total));
  const auto other = runtime.run(second.finish());
  check_error(one.wait(), Code::deadlock, {"an earlier run to finish with variable \"total\""});
  CHECK(other.wait().code() == Code::deadlock);
}

TEST_CASE("a deadlock is found while other work keeps the pool busy") {
  // The busy kernel takes up a thread, so there must be a second even on one core.
  const tbb::global_control two_threads(tbb::global_control::max_allowed_parallelism, 2);
  Runtime runtime({.cpus = 2, .threads = 2});
  const Group& all = runtime.devices();
  std::latch found(1);
  Sketch busy(all, with_probe([&](KernelContext&) { found.wait(); }));
  busy.op("Probe", {busy.constant(cpu(0), integer(1))});
  const auto one = runtime.run(chain(all, 0, {"a", "b"}));
  const auto filler = runtime.run(busy.finish());
  const auto other = runtime.run(chain(all, 1, {"b", "a"}));
  other.on_ready([&] { found.count_down(); });
  CHECK(other.wait().code() == Code::deadlock);
  filler.get();
}

TEST_CASE("a run's deadline names what it waited for, and reaches the other members") {
  Runtime runtime({.cpus = 3});
  const Group& all = runtime.devices();
  const auto patient = runtime.run(summand(all, 0), {integer(1)});
  const Status status =
      runtime
          .run(summand(all, 1), {integer(1)}, {.deadline = std::chrono::steady_clock::now() + 20ms})
          .wait();
  check_error(status, Code::deadline_exceeded, {"passed its deadline"});
  CHECK(patient.wait().message() == status.message());
}

TEST_CASE("an instance's timeout names who is missing") {
  Runtime runtime({.cpus = 2});
  Sketch sketch(runtime.devices());
  Attributes attributes = keyed(runtime.devices(), "gate");
  attributes.set("timeout", 0.005);
  sketch.op("Barrier", {sketch.constant(cpu(0), integer(1))}, attributes);
  check_error(runtime.run(sketch.finish()).wait(), Code::deadline_exceeded,
              {"timeout of 0.005 s", "key \"gate\"", "cpu:1 is missing"});
}

TEST_CASE("a cancel ends a wait for every member") {
  Watched watched(3);
  Runtime& runtime = watched.runtime;
  const auto one = runtime.run(summand(runtime.devices(), 0), {integer(1)});
  const auto other = runtime.run(summand(runtime.devices(), 1), {integer(1)});
  watched.await("cpu:0, cpu:1 are there");
  one.cancel();
  check_error(other.wait(), Code::cancelled, {"run 0 of graph \"test\" was cancelled"});
  CHECK(one.wait().code() == Code::cancelled);
}

TEST_CASE("a cancel ends a run that is in line for a variable, and spares the one ahead") {
  Watched watched(2);
  Runtime& runtime = watched.runtime;
  const Group& all = runtime.devices();
  const Variable total = counter("total", cpu(0));
  Sketch sketch(all);
  const Graph reader = sketch.finish({sketch.state("Read", total)});

  const auto ahead = runtime.run(holder(all, total));
  const auto behind = runtime.run(reader);
  if (GENERATE(false, true)) watched.await("cpu:1 is missing");
  behind.cancel();
  CHECK(behind.wait().code() == Code::cancelled);
  CHECK(integer_of(runtime.run(chain(all, 1, {"a"}))) == 2);
  CHECK(integer_of(runtime.run(reader)) == 2);
  ahead.get();
}

TEST_CASE("describe gives what is pending, and each device's last few collectives") {
  Watched watched(2);
  Runtime& runtime = watched.runtime;
  const Group& all = runtime.devices();
  for (int step = 0; step < 20; ++step) {
    const auto one = runtime.run(summand(all, 0), {integer(1)});
    runtime.run(summand(all, 1), {integer(1)}).get();
    one.get();
  }
  const auto waiting = runtime.run(summand(all, 0, "lonely"), {integer(1)});
  watched.await("lonely");
  const std::string text = runtime.describe();
  CAPTURE(text);
  CHECK(has(text, "1 run in flight\n  run 40 of graph \"test\" waits for\n    key \"lonely\""));
  CHECK(has(text, "cpu:1 is missing"));
  CHECK(has(text, "cpu:1, 20 in all: AllReduce \"sum\""));
}

TEST_CASE("shutdown cancels what waits, and warns of values that nobody received") {
  std::vector<std::string> log;
  std::vector<Future<Outputs>> pending;
  {
    Runtime runtime({.cpus = 2, .log = [&](LogLevel, auto line) { log.emplace_back(line); }});
    const Graph send = sender(runtime.devices(), 2);
    for (int value = 0; value < 2; ++value) runtime.run(send, {integer(value)}).get();
    pending.push_back(runtime.run(send, {integer(2)}));
    const Graph lonely = summand(runtime.devices(), 1);
    while (pending.size() < 100) pending.push_back(runtime.run(lonely, {integer(1)}));
  }
  for (const auto& run : pending) {
    REQUIRE(run.ready());
    check_error(run.wait(), Code::cancelled, {"shutting down"});
  }
  REQUIRE_FALSE(log.empty());
  CHECK(log.back() == "key \"line\" from cpu:0 to cpu:1: 2 values sent and never received");
}

}  // namespace
}  // namespace rondo::test
