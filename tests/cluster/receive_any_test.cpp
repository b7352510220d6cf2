// Receives from any member, in one process and across several.

#include <array>

#include "attached.hpp"
#include "random.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

View cell(std::int32_t& number) { return std::span(&number, 1); }

TEST_CASE("each sender's values are received in order, by receives in the order of their calls") {
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    stress::Random random(seed);
    constexpr std::size_t ranks = 4;
    constexpr std::size_t count = 12;
    Attached team(seed, 1 + random.below(ranks), ranks);
    const std::size_t receiver = random.below(ranks);
    // Each member sends enough for any choice that the receives make.
    std::array<std::array<std::int32_t, count>, ranks> sent{};
    std::array<std::int32_t, count> received{};
    std::array<std::size_t, ranks> sends{};
    std::vector<Future<void>> sending;
    std::vector<Future<std::size_t>> senders;
    while (senders.size() < count || sending.size() < ranks * count) {
      const std::size_t rank = random.below(ranks);
      if (senders.size() < count && random.one_in(1 + seed % 6)) {
        const View room = cell(received[senders.size()]);
        senders.push_back(random.one_in(3)
                              ? team[receiver].receive("k", room, rank).then([=] { return rank; })
                              : team[receiver].receive_any("k", room));
      } else if (sends[rank] < count) {
        std::int32_t& value = sent[rank][sends[rank]];
        value = static_cast<std::int32_t>(100 * rank + sends[rank]++);
        sending.push_back(team[rank].send("k", cell(value), receiver));
      }
      if (random.one_in(3)) team.pause(1us * (1 << random.below(10)));
    }
    std::array<std::size_t, ranks> taken{};
    for (std::size_t index = 0; index < count; ++index) {
      const std::size_t sender = senders[index].get();
      REQUIRE(received[index] == sent[sender][taken[sender]++]);
    }
  }
}

TEST_CASE("a receive from any member that is cancelled or times out takes no send") {
  const std::size_t processes = GENERATE(1, 3);
  Attached team(GENERATE(1, 2), processes, 3);
  const CallOptions pair{.group = Group("pair", {cpu(2), cpu(0)})};
  std::array<std::int32_t, 3> numbers{0, 5, 7};
  check_error(team[0].receive_any("k", cell(numbers[0]), {.timeout = 1s}).wait(),
              Code::deadline_exceeded, {"from any member of group \"all\" to cpu:0"});
  const auto cancelled = team[0].receive_any("k", cell(numbers[0]));
  cancelled.cancel();
  check_error(cancelled.wait(), Code::cancelled);
  check_error(team[0].receive_any("k", {nullptr, DType::i32, {1}}).wait(), Code::invalid_argument);

  const Future<void> outsider = team[1].send("k", cell(numbers[1]), 0);
  team.pause(10ms);
  const Future<void> member = team[2].send("k", cell(numbers[2]), 0);
  CHECK(team[0].receive_any("k", cell(numbers[0]), pair).get() == 0);
  CHECK(numbers[0] == 7);
  CHECK(team[0].receive_any("k", cell(numbers[0])).get() == 1);
  CHECK(numbers[0] == 5);
  when_all(outsider, member).get();
  CHECK(stress::count_instances(team.world[0]) == 0);
}

TEST_CASE("a receive from any member is compared with the send that it takes") {
  const std::size_t processes = GENERATE(1, 2);
  Attached team(2, processes, 2);
  std::array<std::int32_t, 2> sent{};
  std::int32_t room = 0;
  const auto receiving = team[0].receive_any("k", cell(room), {.site = "a.py:1"});
  for (const Status& outcome :
       {team[1].send("k", sent, 0, {.site = "b.py:2"}).wait(), receiving.wait()}) {
    check_error(outcome, Code::invalid_argument,
                {"cpu:1 (b.py:2) gives i32[2], cpu:0 (a.py:1) expects i32[1]"});
  }
}

TEST_CASE("a receive from any member fails once all the other processes have left") {
  Attached team(GENERATE(1, 2), 3, 3);
  std::int32_t room = 0;
  const auto receiving = team[0].receive_any("k", cell(room), {.site = "a.py:1"});
  team.world.end(1);
  team.pause(2s);
  CHECK(!receiving.ready());
  team.world.end(2);
  for (const Status& outcome :
       {receiving.wait(), team[0].receive_any("k", cell(room), {.site = "a.py:1"}).wait()}) {
    check_error(outcome, Code::unavailable,
                {"a.py:1", "no other member is left to send", "has ended its runtime"});
  }
}

TEST_CASE(
    "a replica receives from any that sends, and does not wait for those that have returned") {
  const std::size_t processes = GENERATE(1, 3);
  const World world = world_of(processes, {.cpus = 3});
  const int receives = GENERATE(1, 2);
  std::int32_t room = 0;
  const auto body = [&](Replica& self) {
    std::int32_t value = 42;
    if (self.rank() == 2) self.send("k", cell(value), 0).get();
    for (int each = 0; self.rank() == 0 && each < receives; ++each) {
      if (self.receive_any("k", cell(room)).get() != 2) throw Error(Code::internal, "the sender");
    }
  };
  for (const Future<void>& outcome : replicate_everywhere(world, body)) {
    receives == 1 ? check_error(outcome.wait(), Code::ok)
                  : check_error(outcome.wait(), Code::deadlock, {"from any member"});
  }
  CHECK(room == 42);
}

}  // namespace
}  // namespace rondo::test
