// Who meets whom under a key, also after a failure.

#include <algorithm>
#include <random>

#include "partners.hpp"

namespace rondo::test {
namespace {

TEST_CASE(
    "the n-th use of a key meets the n-th, however the runs of overlapping groups interleave") {
  Runtime runtime({.cpus = 3});
  const Group left("left", {cpu(1), cpu(0)});
  const Group right("right", {cpu(1), cpu(2)});
  struct Party {
    Graph graph;
    std::int64_t unit;
    std::int64_t units_in_group;
    std::vector<Future<Outputs>> runs;
  };
  std::array parties{Party{summand(left, 0), 1, 1001}, Party{summand(left, 1), 1000, 1001},
                     Party{summand(right, 1), 7, 7007}, Party{summand(right, 2), 7000, 7007}};
  std::vector<std::size_t> order(4 * std::size_t{200});
  for (std::size_t turn = 0; turn < order.size(); ++turn) order[turn] = turn % 4;
  std::ranges::shuffle(order, std::mt19937(GENERATE(1, 2, 3)));
  for (const std::size_t index : order) {
    Party& party = parties[index];
    party.runs.push_back(
        runtime.run(party.graph, {integer(party.unit * (std::ssize(party.runs) + 1))}));
  }
  for (const Party& party : parties) {
    std::int64_t use = 0;
    for (const auto& run : party.runs) REQUIRE(integer_of(run) == party.units_in_group * ++use);
  }
  check_nothing_is_left(runtime);
}

TEST_CASE("a member that arrives after its instance failed gets the cause") {
  Runtime runtime({.cpus = 3});
  const Group& all = runtime.devices();
  const auto early = runtime.run(summand(all, 0), {integer(1)});
  const Status cause = runtime.run(summand(all, 1), {integer(0)}).wait();
  check_error(cause, Code::invalid_argument, {"Div", "cpu:1", "zero"});
  CHECK(early.wait().message() == cause.message());
  CHECK(has(runtime.describe(), "failed, with 1 member still to hear"));
  CHECK(runtime.run(summand(all, 2), {integer(3)}).wait().message() == cause.message());
  check_nothing_is_left(runtime);
}

TEST_CASE("after a step fails on one rank, the next step pairs correctly") {
  Runtime runtime({.cpus = 2});
  const Graph first = summand(runtime.devices(), 0);
  const Graph second = summand(runtime.devices(), 1);
  Future<Outputs> failed = [&] {
    switch (GENERATE(0, 1, 2, 3)) {
      case 0:  // Its kernel fails.
        return runtime.run(first, {integer(0)});
      case 1:  // It is refused before it is planned.
        return runtime.run(first, {Tensor::scalar(1.0F)});
      case 2:
        return runtime.run(first, {integer(1)}, {.deadline = std::chrono::steady_clock::now()});
      default:
        auto cancelled = runtime.run(first, {integer(1)});
        cancelled.cancel();
        return cancelled;
    }
  }();
  const Status cause = failed.wait();
  REQUIRE_FALSE(cause.ok());
  // This rank is a step ahead by the time that the other starts.
  const auto ahead = runtime.run(first, {integer(2)});
  check_error(runtime.run(second, {integer(10)}).wait(), cause.code(), {cause.message()});
  CHECK(integer_of(runtime.run(second, {integer(20)})) == 22);
  CHECK(integer_of(ahead) == 22);
  check_nothing_is_left(runtime);
}

TEST_CASE("members that disagree all get one error that shows both sides") {
  Runtime runtime({.cpus = 2});
  const Group& all = runtime.devices();
  struct Side {
    std::string op = "AllReduce";
    Tensor input = Tensor::of<float>({2}, {1, 2});
    Attributes attributes;
  };
  const auto start = [&](int device, Side side) {
    Sketch sketch(all);
    side.attributes.set("group", all);
    side.attributes.set("key", "grad");
    sketch.op(side.op, {sketch.constant(cpu(device), side.input)}, side.attributes);
    return runtime.run(sketch.finish());
  };
  const auto check = [&](const Side& one, const Side& other, std::string_view both_sides) {
    const auto first = start(0, one);
    const Status status = start(1, other).wait();
    check_error(status, Code::invalid_argument, {"key \"grad\"", both_sides});
    CHECK(first.wait().message() == status.message());
  };
  check({}, {.op = "Barrier"}, "cpu:0 calls AllReduce, cpu:1 calls Barrier");
  check({}, {.input = Tensor::of<int>({2}, {1, 2})}, "cpu:0 gives f32[2], cpu:1 gives i32[2]");
  check({}, {.input = Tensor::of<float>({1, 2}, {1, 2})}, "f32[2], cpu:1 gives f32[1,2]");
  check({}, {.attributes = {{"reduce", "max"}}}, "has reduce sum, cpu:1 has reduce max");
  check({}, {.attributes = {{"algorithm", "ring"}}}, "auto, cpu:1 has algorithm ring");
  check({"Broadcast"}, {.op = "Broadcast", .attributes = {{"root", std::int64_t{1}}}},
        "has root 0, cpu:1 has root 1");
  check({"Shift"}, {.op = "Shift", .attributes = {{"wrap", false}}}, "true, cpu:1 has wrap false");
  check({"AllGather"}, {"AllGather", Tensor::of<float>({2, 1}, {1, 2})}, "cpu:1 gives f32[2,1]");
  check_nothing_is_left(runtime);
}

TEST_CASE("a reset fails what is pending, and members that had lost count start afresh") {
  Runtime runtime({.cpus = 2});
  const Group& all = runtime.devices();
  const Graph first = summand(all, 0);
  const auto surplus = runtime.run(first, {integer(1)});
  const auto bystander = runtime.run(summand(all, 0, "other"), {integer(5)});
  runtime.reset(all, "sum");
  check_error(surplus.wait(), Code::cancelled, {"reset", "\"sum\""});

  const auto next = runtime.run(first, {integer(2)});
  CHECK(integer_of(runtime.run(summand(all, 1), {integer(20)})) == 22);
  CHECK(integer_of(next) == 22);
  CHECK_FALSE(bystander.ready());
  runtime.reset(all);
  CHECK(bystander.wait().code() == Code::cancelled);
  check_nothing_is_left(runtime);
}

TEST_CASE("a Send runs its capacity ahead of its Recv, and then waits") {
  const std::int64_t capacity = GENERATE(0, 1, 3);
  Watched watched(2);
  Runtime& runtime = watched.runtime;
  const Graph send = sender(runtime.devices(), capacity);
  const Graph receive = receiver(runtime.devices());
  for (std::int64_t value = 0; value < capacity; ++value) runtime.run(send, {integer(value)}).get();
  const auto held = runtime.run(send, {integer(capacity)});
  CHECK(has(watched.await("stalled"), "cpu:1 is missing"));
  CHECK_FALSE(held.ready());
  CHECK(integer_of(runtime.run(receive)) == 0);
  CHECK(integer_of(held) == capacity);
  for (std::int64_t value = 1; value <= capacity; ++value) {
    CHECK(integer_of(runtime.run(receive)) == value);
  }
  check_nothing_is_left(runtime);
}

TEST_CASE("a Recv that is sent another type fails, and the next value goes to the next Recv") {
  Runtime runtime({.cpus = 2});
  const Graph send = sender(runtime.devices(), 64);
  for (const int value : {1, 2}) runtime.run(send, {integer(value)}).get();
  check_error(runtime.run(receiver(runtime.devices(), DType::f32)).wait(), Code::invalid_argument,
              {"key \"line\"", "cpu:0 gives i64[], cpu:1 expects f32[]"});
  CHECK(integer_of(runtime.run(receiver(runtime.devices()))) == 2);
}

TEST_CASE("an allocation past the limit reaches every member, and frees what the runs held") {
  Runtime runtime({.cpus = 2, .memory_limit = 1 << 20});
  const Group& all = runtime.devices();
  const auto start = [&](int device, std::int64_t count) {
    Sketch sketch(all);
    const ValueRef large =
        sketch.op("Expand", {fed_integer(sketch, device)}, {{"shape", Integers{count}}});
    const ValueRef total = sketch.op("ReduceSum", {large});
    return runtime.run(sketch.finish({sketch.op("AllReduce", {total}, keyed(all, "sum"))}),
                       {integer(1)});
  };
  const auto modest = start(0, 1000);
  const Status cause = start(1, 1'000'000).wait();
  check_error(cause, Code::resource_exhausted, {"Expand", "cpu:1", "memory limit"});
  CHECK(modest.wait().message() == cause.message());
  CHECK(Engine::of(runtime).memory().bytes_in_use() == 0);
  const auto next = start(0, 1000);
  CHECK(integer_of(start(1, 20)) == 1020);
}

}  // namespace
}  // namespace rondo::test
