// Calls that processes cannot all make, processes that leave, and keys that are forgotten.

#include <latch>
#include <thread>

#include "core/hash.hpp"
#include "examination.hpp"
#include "processes/careless_hosts.hpp"
#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::int32_t>;

const RuntimeOptions impatient{.cpus = 2, .stall_after = 100ms, .log_level = LogLevel::error};

Status within_limit(const Future<void>& future) {
  return future.wait_for(60s) ? future.wait() : Status(Code::internal, "it has not settled");
}

Future<std::vector<Vote>> call_of_thread(Runtime& runtime, std::uint64_t thread,
                                         const std::string& name) {
  return gather(Engine::of(runtime).cluster().assembly(), {hash_text(name)}, {0, 1}, {},
                HostCall{thread, name});
}

TEST_CASE("calls that each process has made and the other has not fail, and name each other") {
  const World world(GENERATE(1, 2, 3), stress::simulated(1).scheduler, {impatient, impatient});
  const auto early = call_of_thread(world[0], 1, "early");
  const auto apart = call_of_thread(world[1], 2, "apart");
  stress::pause(world[0], 2s);
  // Each is only late for a call of another thread's.
  CHECK((!early.ready() && !apart.ready()));
  CHECK(verdict_of(call_of_thread(world[1], 1, "early").get()).ok());
  CHECK(verdict_of(call_of_thread(world[0], 2, "apart").get()).ok());

  for (const auto& votes :
       {call_of_thread(world[0], 1, "left"), call_of_thread(world[1], 1, "right")}) {
    check_error(verdict_of(votes.get()), Code::deadlock,
                {"process 0 has called left", "process 1 has called right"});
  }
}

TEST_CASE("a process that is slow in one call is not out of step with one that is a call ahead") {
  const World world(1, stress::simulated(1).scheduler, {impatient, impatient});
  const auto slow = Gathering::join(Engine::of(world[0]).cluster().assembly(), {hash_text("slow")},
                                    {0, 1}, {}, HostCall{1, "slow"});
  const auto ahead = call_of_thread(world[0], 1, "next");
  const auto waiting = call_of_thread(world[1], 1, "slow");
  stress::pause(world[0], 2s);
  CHECK(verdict_of(slow->vote({}).get()).ok());
  CHECK(verdict_of(waiting.get()).ok());
  CHECK(verdict_of(call_of_thread(world[1], 1, "next").get()).ok());
  CHECK(verdict_of(ahead.get()).ok());
}

TEST_CASE("replicas of different bodies never meet, though their keys are the same") {
  const World world = world_of(2, impatient);
  const Group& all = world[0].devices();
  std::array<std::int32_t, 2> losses{1, 2};
  std::array<std::int32_t, 2> counts{100, 200};
  const auto sum_losses = [&](Replica& self) {
    self.all_reduce("sum", std::span(&losses[self.rank()], 1)).get();
  };
  const auto sum_counts = [&](Replica& self) {
    self.all_reduce("sum", std::span(&counts[self.rank()], 1)).get();
  };
  SECTION("in opposite orders, each meets its own") {
    for (const auto& each :
         {world[0].replicate(all, sum_losses), world[0].replicate(all, sum_counts),
          world[1].replicate(all, sum_counts), world[1].replicate(all, sum_losses)})
      check_error(within_limit(each), Code::ok);
    CHECK((losses == std::array{3, 3} && counts == std::array{300, 300}));
  }
  SECTION("with one left out, they fail") {
    for (const auto& each :
         {world[0].replicate(all, sum_losses), world[1].replicate(all, sum_counts)})
      check_error(within_limit(each), Code::deadlock, {"has called replicate on group"});
  }
}

TEST_CASE("attached threads that are blocked on different keys fail, and pending calls do not") {
  const World world = world_of(2, impatient);
  const bool blocks = GENERATE(false, true);
  std::array<Status, 2> outcomes;
  std::latch has_ended(2);
  const auto act = [&](std::size_t rank) {
    Replica self = world[rank].attach(world[rank].devices(), rank);
    const Future<void> own = self.barrier(rank == 0 ? "a" : "b");
    if (!blocks) stress::pause(world[rank], 500ms);
    outcomes[rank] =
        within_limit(blocks ? own : when_all(own, self.barrier(rank == 0 ? "b" : "a")));
    has_ended.arrive_and_wait();
  };
  {
    const std::jthread other(act, 1);
    act(0);
  }
  for (const Status& outcome : outcomes) {
    blocks ? check_error(outcome, Code::deadlock, {"key \"a\"", "key \"b\""})
           : check_error(outcome, Code::ok);
  }
}

TEST_CASE("a replica's failure reaches its host while a replica in another process is busy") {
  const World world = world_of(2, {.cpus = 2, .log_level = LogLevel::error});
  std::latch is_free(1);
  const auto body = [&](Replica& self) {
    if (self.rank() == 0) throw Error(Code::not_found, "no shard");
    is_free.wait();
  };
  const Future<void> busy = world[1].replicate(world[1].devices(), body);
  const Future<void> failing = world[0].replicate(world[0].devices(), body);
  const Status outcome = within_limit(failing);
  is_free.count_down();
  check_error(outcome, Code::not_found, {"no shard"});
  check_error(within_limit(busy), Code::not_found, {"no shard"});
}

TEST_CASE("a process leaves without waiting for the other hosts, which go on among themselves") {
  World world(GENERATE(1, 2, 3), stress::simulated(1).scheduler,
              std::vector(3, RuntimeOptions{.cpus = 3, .peer_timeout = 1s}));
  const Group all = world[0].devices();
  Replica first = world[0].attach(all, 0);
  Replica second = world[1].attach(all, 1);
  const Future<void> waiting = first.barrier("all");
  world.end(2);
  check_error(waiting.wait(), Code::unavailable, {"process 2 (cpu:2) has ended its runtime"});
  stress::pause(world[0], 3s);
  check_error(second.barrier("other").wait(), Code::unavailable, {"has ended its runtime"});
  const Words sent{7};
  Words received{0};
  when_all(first.send("k", sent, 1), second.receive("k", received, 0)).get();
  CHECK(received == sent);
}

TEST_CASE("a process stays for a large value that it has sent, but only for peer_timeout") {
  const bool is_received = GENERATE(false, true);
  const RuntimeOptions options{.cpus = 2, .log_level = LogLevel::error, .peer_timeout = 4s};
  World world(1, stress::simulated(1).scheduler, {options, options}, long_paths);
  GraphBuilder builder(world[0].devices());
  const ValueRef value = builder.add({.op = "Input",
                                      .attributes = {{"dtype", DType::i64}, {"shape", Integers{}}},
                                      .placement = cpu(0)});
  builder.add({.op = "Send",
               .inputs = {value},
               .attributes = {{"to", cpu(1)}, {"key", std::string("k")}},
               .placement = cpu(0)});
  world[0].run(std::move(builder).build(), {Tensor::scalar<std::int64_t>(42)}).get();
  const Future<void> left = *Engine::of(world[0]).begin_shut_down();
  stress::pause(world[1], is_received ? 3s : 5s);
  CHECK(left.ready() == !is_received);
  std::int64_t number = -1;
  const Status outcome =
      world[1].attach(world[1].devices(), 1).receive("k", View(&number, DType::i64, {}), 0).wait();
  check_error(outcome, is_received ? Code::ok : Code::unavailable);
  CHECK((number == 42) == is_received);
  check_error(left.wait(), Code::ok);
}

TEST_CASE("keys meet by their turn, whenever each process forgets them") {
  const std::uint64_t seed = GENERATE(0, 1, 2, 3, 4, 5, 6, 7, 9, 10);
  CAPTURE(seed);
  stress::Random random(seed);
  constexpr std::size_t calls = 120;
  const World world(seed, stress::simulated(seed).scheduler,
                    std::vector(3, RuntimeOptions{.cpus = 3}),
                    seed % 2 == 0 ? long_paths : CollectiveTuning{});
  std::vector<Replica> replicas;
  replicas.reserve(3);
  for (std::size_t rank = 0; rank < 3; ++rank)
    replicas.push_back(world[rank].attach(world[rank].devices(), rank));
  std::vector<Words> data(3, Words(calls));
  std::vector<Future<void>> futures;
  for (std::array<std::size_t, 3> made{}; futures.size() < 3 * calls;) {
    const std::size_t rank = random.below(3);
    if (made[rank] == calls || made[rank] > std::ranges::min(made) + seed % 4) continue;
    const std::size_t turn = made[rank]++;
    data[rank][turn] = static_cast<std::int32_t>(turn * (rank + 1));
    const std::string key = turn % 3 == 0 ? std::to_string(turn) : "again";
    futures.push_back(replicas[rank].all_reduce(key, std::span(&data[rank][turn], 1)));
    if (random.one_in(2)) stress::pause(world[rank], 1us * (1 << random.below(10)));
  }
  when_all(futures).get();
  for (std::size_t turn = 0; turn < calls; ++turn) {
    for (const Words& own : data) REQUIRE(std::cmp_equal(own[turn], 6 * turn));
  }
}

TEST_CASE("careless hosts get right results or errors, and a stalled one never gets wrong data") {
  stress::Coverage coverage;
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    REQUIRE_NOTHROW(stress::check_careless_hosts(stress::simulated(seed), seed, coverage));
  }
  for (const char* what : {"reused a buffer at once", "went on after an overlap",
                           "went on after a mismatch", "gave up on a stalled peer"}) {
    CAPTURE(what);
    CHECK(coverage.times(stress::Section::hosts, what) > 0);
  }
}

}  // namespace
}  // namespace rondo::test
