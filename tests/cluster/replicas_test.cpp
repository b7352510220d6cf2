// Replicas and attached threads whose devices are spread over processes.

#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

using Ints = std::vector<std::int32_t>;

void check_all(const std::vector<Future<void>>& outcomes, Code code,
               std::initializer_list<std::string_view> words = {}) {
  for (const Future<void>& outcome : outcomes) {
    check_error(outcome.wait(), code, words);
    CHECK(outcome.wait().message() == outcomes[0].wait().message());
  }
}

TEST_CASE("every call of a replica crosses processes") {
  const bool is_long = GENERATE(false, true);
  const std::size_t processes = GENERATE(2, 3);
  CAPTURE(is_long, processes);
  const World world = world_of(processes, {.cpus = 3}, is_long ? long_paths : CollectiveTuning{});
  const auto body = [](Replica& self) {
    const auto rank = static_cast<std::int32_t>(self.rank());
    const Ints own{rank, 10 + rank, 20 + rank};
    Ints sum = own;
    Ints first{rank};
    Ints rest(30, rank);
    Ints root = own;
    Ints joined(9);
    Ints part(1);
    Ints dealt(3);
    Ints shifted(3);
    Ints passed(3);
    when_all(self.all_reduce("sum", sum), self.all_reduce("parts", {first, rest}),
             self.broadcast("root", root, 2), self.all_gather("joined", own, joined),
             self.reduce_scatter("part", own, part), self.all_to_all("dealt", own, dealt),
             self.shift("shifted", own, shifted), self.barrier("barrier"),
             self.send("passed", own, (self.rank() + 1) % 3),
             self.receive("passed", passed, (self.rank() + 2) % 3))
        .get();
    expect(sum == Ints{3, 33, 63} && first == Ints{3} && rest == Ints(30, 3), "all_reduce");
    expect(root == Ints{2, 12, 22}, "broadcast");
    expect(joined == Ints{0, 10, 20, 1, 11, 21, 2, 12, 22}, "all_gather");
    expect(part == Ints{3 + 30 * rank}, "reduce_scatter");
    expect(dealt == Ints{10 * rank, 10 * rank + 1, 10 * rank + 2}, "all_to_all");
    const std::int32_t left = (rank + 2) % 3;
    expect(shifted == Ints{left, 10 + left, 20 + left} && passed == shifted, "shift and send");
  };
  for (int again = 0; again < 3; ++again) check_all(replicate_everywhere(world, body), Code::ok);
}

TEST_CASE("replicas' mistakes reach every process with one message, and the next team is sound") {
  const World world = world_of(3, {.cpus = 4}, GENERATE(CollectiveTuning{}, long_paths));
  const auto barrier = [](Replica& self) { self.barrier("a").get(); };

  check_all(replicate_everywhere(world,
                                 [](Replica& self) {
                                   Ints data(self.rank() == 3 ? 2 : 1);
                                   self.all_reduce("a", data).get();
                                 }),
            Code::invalid_argument, {"key \"a\"", "cpu:0 gives i32[1], cpu:3 gives i32[2]"});
  check_all(replicate_everywhere(world, barrier), Code::ok);

  check_all(replicate_everywhere(world,
                                 [&](Replica& self) {
                                   if (self.rank() == 2)
                                     throw Error(Code::out_of_range, "no more data");
                                   barrier(self);
                                 }),
            Code::out_of_range, {"replica 2: no more data"});

  check_all(replicate_everywhere(world,
                                 [&](Replica& self) {
                                   if (self.rank() != 3) barrier(self);
                                 }),
            Code::failed_precondition, {"replica 3 has returned without making this call"});

  check_all(replicate_everywhere(world,
                                 [](Replica& self) {
                                   self.barrier(self.rank() == 3 ? "b" : "a").get();
                                   self.barrier(self.rank() == 3 ? "a" : "b").get();
                                 }),
            Code::deadlock,
            {"key \"a\"", "cpu:0, cpu:1, cpu:2 are there; cpu:3 is missing", "key \"b\""});
  check_all(replicate_everywhere(world, barrier), Code::ok);
}

TEST_CASE("a slow replica is no deadlock, and a timeout fails the call for all") {
  const World world = world_of(2, {.cpus = 2});
  Promise<void> held;
  const Future<void> pending = held.future();
  check_all(replicate_everywhere(world,
                                 [&](Replica& self) {
                                   if (self.rank() == 1)
                                     std::ignore = pending.wait_for(std::chrono::milliseconds(150));
                                   self.barrier("slow").get();
                                 }),
            Code::ok);
  check_all(replicate_everywhere(
                world,
                [&](Replica& self) {
                  if (self.rank() == 1) pending.get();
                  const Status outcome =
                      self.barrier("late", {.timeout = std::chrono::milliseconds(20)}).wait();
                  if (self.rank() == 0) held.set_value();
                  expect(outcome.code() == Code::deadline_exceeded, "the timeout");
                }),
            Code::ok);
}

TEST_CASE("attached threads abort across processes, and then count their keys afresh") {
  const World world = world_of(2, {.cpus = 2});
  const Group& all = world[0].devices();
  check_error(status_of([&] { std::ignore = world[0].attach(all, 1); }), Code::failed_precondition,
              {"in process 1"});
  for (int round = 0; round < 3; ++round) {
    {
      Replica first = world[0].attach(all, 0);
      Replica second = world[1].attach(all, 1);
      Ints one{1};
      Ints two{2};
      when_all(first.all_reduce("k", one), second.all_reduce("k", two)).get();
      CHECK((one == Ints{3} && two == Ints{3}));
      const Future<void> waiting = second.all_reduce("k", two);
      first.abort({Code::out_of_range, "enough"});
      check_error(waiting.wait(), Code::out_of_range, {"enough"});
    }
  }
}

TEST_CASE("a process that has ended its runtime is not waited for") {
  World world = world_of(2, {.cpus = 2});
  Replica late = world[1].attach(world[1].devices(), 1);
  Engine::of(world[0]).begin_shut_down();
  check_error(late.barrier("k").wait(), Code::unavailable,
              {"process 0 (cpu:0) has ended its runtime"});
}

}  // namespace
}  // namespace rondo::test
