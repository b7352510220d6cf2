// The host's own words for a call: its site and its description.

#include <array>

#include "attached.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;
using Tallies = std::vector<std::int32_t>;

TEST_CASE("a mismatch names both sides' sites in every member, and the key then works again") {
  const std::size_t processes = GENERATE(1, 2, 3);
  const std::uint64_t seed = GENERATE(1, 2);
  CAPTURE(processes, seed);
  Attached team(seed, processes, 3);
  std::array<Tallies, 3> data{Tallies{1, 2}, Tallies{2, 4}, Tallies{4, 8}};
  const auto differs = [&](std::string_view sides, const auto& odd_call) {
    CAPTURE(sides);
    const std::vector outcomes = outcomes_of(
        {team[0].all_reduce("k", data[0], Reduce::sum, {.site = std::string("zero.py:1")}),
         team[1].all_reduce("k", data[1], Reduce::sum, {.site = "one.py:2"}),
         odd_call(team[2], CallOptions{.site = "two.py:3"})});
    for (const Status& outcome : outcomes)
      check_error(outcome, Code::invalid_argument, {"key \"k\"", sides});
    check_error(outcomes[1], Code::invalid_argument, {"one.py:2"});
    std::array<Tallies, 3> bits{Tallies{3}, Tallies{5}, Tallies{15}};
    when_all(team[0].all_reduce("k", bits[0], Reduce::bit_xor),
             team[1].all_reduce("k", bits[1], Reduce::bit_xor),
             team[2].all_reduce("k", bits[2], Reduce::bit_xor))
        .get();
    CHECK(bits == std::array{Tallies{9}, Tallies{9}, Tallies{9}});
  };
  differs(
      "cpu:0 (zero.py:1) calls AllReduce, cpu:2 (two.py:3) calls Broadcast",
      [&](Replica& self, const CallOptions& how) { return self.broadcast("k", data[2], 0, how); });
  differs("cpu:0 (zero.py:1) gives i32[2], cpu:2 (two.py:3) gives i32[1]",
          [&](Replica& self, const CallOptions& how) {
            return self.all_reduce("k", std::span(data[2]).first(1), Reduce::sum, how);
          });
  differs("cpu:2 (two.py:3) gives f32[2]", [&](Replica& self, const CallOptions& how) {
    return self.all_reduce("k", {data[2].data(), DType::f32, {2}}, Reduce::sum, how);
  });
  differs("cpu:0 (zero.py:1) has reduce sum, cpu:2 (two.py:3) has reduce bit_or",
          [&](Replica& self, const CallOptions& how) {
            return self.all_reduce("k", data[2], Reduce::bit_or, how);
          });
  differs("cpu:0 (zero.py:1) gives no description, cpu:2 (two.py:3) calls \"reduce to rank 1\"",
          [&](Replica& self, CallOptions how) {
            how.description = "reduce to rank 1";
            return self.all_reduce("k", data[2], Reduce::sum, how);
          });
  differs("replica 2 at two.py:3", [&](Replica& self, const CallOptions& how) {
    return self.all_reduce("k", data[2], Reduce::mean, how);
  });
}

TEST_CASE("roots, and a send and its receive, are compared with their sites") {
  const std::size_t processes = GENERATE(1, 2);
  Attached team(GENERATE(1, 2), processes, 2);
  Tallies left{1, 2};
  Tallies right{0, 0};
  for (const Status& outcome :
       outcomes_of({team[0].broadcast("k", left, 0, {.site = "a.py:1"}),
                    team[1].broadcast("k", right, 1, {.site = "b.py:2"})})) {
    check_error(outcome, Code::invalid_argument,
                {"cpu:0 (a.py:1) has root 0, cpu:1 (b.py:2) has root 1"});
  }
  const auto pass = [&](std::size_t count, std::string_view description) {
    return outcomes_of({team[0].send("k", left, 1, {.site = "a.py:1", .description = "int32"}),
                        team[1].receive("k", std::span(right).first(count), 0,
                                        {.site = "b.py:2", .description = description})});
  };
  for (const Status& outcome : pass(1, "int32")) {
    check_error(outcome, Code::invalid_argument,
                {"cpu:0 (a.py:1) gives i32[2], cpu:1 (b.py:2) expects i32[1]"});
  }
  for (const Status& outcome : pass(2, "float32")) {
    check_error(outcome, Code::invalid_argument,
                {R"(cpu:0 (a.py:1) calls "int32", cpu:1 (b.py:2) calls "float32")"});
  }
  for (const Status& outcome : pass(2, "int32")) check_error(outcome, Code::ok);
  CHECK(right == left);
}

TEST_CASE("stall reports, timeouts and a process that has left name the waiter's site") {
  std::string log;
  Attached team(2, 3, 3,
                {.stall_after = 1s, .log = [&](LogLevel, std::string_view line) { log += line; }});
  check_error(team[0].barrier("late", {.timeout = 2s, .site = "late.py:7"}).wait(),
              Code::deadline_exceeded, {"replica 0 at late.py:7"});
  CHECK(log.find("cpu:0 is there (replica 0 at late.py:7)") != std::string::npos);

  const Future<void> waiting = team[0].barrier("k", {.site = "early.py:8"});
  team.world.end(2);
  const std::string_view cause = "process 2 (cpu:2) has ended its runtime";
  check_error(waiting.wait(), Code::unavailable, {"early.py:8", "key \"k\"", cause});
  const Tallies sent{1};
  check_error(team[1].send("k", sent, 2, {.site = "later.py:9"}).wait(), Code::unavailable,
              {"later.py:9", cause});
  const CallOptions rest{.group = Group("rest", {cpu(0), cpu(1)})};
  check_error(when_all(team[0].barrier("k", rest), team[1].barrier("k", rest)).wait(), Code::ok);
}

TEST_CASE("a process that leaves with a call pending is named in that call, and in no other") {
  Attached team(GENERATE(1, 2), 3, 3);
  const Future<void> abandoned = team[2].barrier("k");
  team.world.end(2);
  check_error(abandoned.wait(), Code::cancelled);
  const Status outcome = team[0].barrier("k").wait();
  CHECK(outcome.message().find("process 2 (cpu:2)") != std::string::npos);
  const CallOptions rest{.group = Group("rest", {cpu(0), cpu(1)})};
  check_error(when_all(team[0].barrier("k", rest), team[1].barrier("k", rest)).wait(), Code::ok);
}

}  // namespace
}  // namespace rondo::test
