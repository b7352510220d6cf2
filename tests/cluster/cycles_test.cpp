// Attached members that wait for each other, and those that only seem to.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <latch>
#include <numeric>
#include <thread>

#include "attached.hpp"
#include "random.hpp"
#include "runtime/engine.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds brief_block{250};

// A collective among some ranks, or a send from the first to the second.
struct Encounter {
  enum class Kind : std::uint8_t { collective, send, send_to_any };
  Kind kind = Kind::collective;
  std::vector<std::size_t> ranks;
  std::string key;
};

// Makes the members' calls, and keeps their memory.
class Caller {
 public:
  explicit Caller(Attached& team) : team_(team) {}

  static std::string site_of(std::size_t rank) { return fmt::format("rank{}.py:9", rank); }

  /// It fails unless it has met the calls of the same `round`.
  Future<void> call(const Encounter& encounter, std::size_t rank, std::int32_t round) {
    const std::string site = site_of(rank);
    CallOptions options{.site = site, .deadlock_after = brief_block};
    const std::span<std::int32_t> data(&numbers_.emplace_back(round), 1);
    const auto check = [data](std::int32_t expected) {
      if (data[0] != expected) throw Error(Code::internal, "it has met another call");
    };
    Replica& self = team_[rank];
    const auto& [kind, ranks, key] = encounter;
    if (kind == Encounter::Kind::collective) {
      options.group = group_of(ranks);
      const std::int32_t sum = round * static_cast<std::int32_t>(ranks.size());
      return self.all_reduce(key, data, Reduce::sum, options).then([=] { check(sum); });
    }
    if (rank == ranks[0]) return self.send(key, data, ranks[1], options);
    if (kind == Encounter::Kind::send)
      return self.receive(key, data, ranks[0], options).then([=] { check(round); });
    options.group = group_of(ranks);
    return self.receive_any(key, data, options).then([=](std::size_t) { check(round); });
  }

 private:
  [[nodiscard]] Group group_of(const std::vector<std::size_t>& ranks) const {
    std::vector<Device> devices;
    devices.reserve(ranks.size());
    for (const std::size_t rank : ranks) devices.push_back(team_.all[rank]);
    return {"some", devices};
  }

  Attached& team_;
  std::deque<std::int32_t> numbers_;
};

std::vector<std::size_t> shuffled_ranks(stress::Random& random, std::size_t count) {
  std::vector<std::size_t> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  random.shuffle(ranks);
  return ranks;
}

Encounter::Kind some_kind(stress::Random& random) {
  return static_cast<Encounter::Kind>(random.below(3));
}

TEST_CASE("any cycle is named within a second, whatever the rest do, and its keys work again") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    stress::Random random(seed);
    const std::size_t ranks = 2 + random.below(5);
    Attached team(seed, 1 + random.below(ranks), ranks);
    Caller caller(team);
    const std::vector<std::size_t> order = shuffled_ranks(random, ranks);
    const std::size_t length = 2 + random.below(ranks - 1);
    std::vector<Encounter> edges;
    for (std::size_t place = 0; place < length; ++place) {
      Encounter& edge = edges.emplace_back(Encounter{
          some_kind(random), {order[place], order[(place + 1) % length]}, std::to_string(place)});
      random.shuffle(edge.ranks);
    }
    for (const std::int32_t round : {1, 10}) {
      std::vector<Future<void>> calls;
      std::vector<std::string> sites;
      for (std::size_t place = 0; place < length; ++place) {
        for (std::size_t more = 1 + random.below(2); more > 0; --more)
          calls.push_back(caller.call(edges[place], order[place], round));
        sites.push_back(Caller::site_of(order[place]));
      }
      const Scheduler& clock = Engine::of(team.world[0]).scheduler();
      const Instant start = clock.now();
      for (const Status& outcome : outcomes_of(calls)) {
        for (const std::string& site : sites) check_error(outcome, Code::deadlock, {site});
      }
      REQUIRE(clock.now() - start < 1s);
      calls.clear();
      for (const Encounter& edge : edges) {
        for (const std::size_t rank : edge.ranks)
          calls.push_back(caller.call(edge, rank, round + 1));
      }
      for (const Status& outcome : outcomes_of(calls)) check_error(outcome, Code::ok);
    }
  }
}

// Each rank takes its part in the encounters in one order, so none can wait for ever. The test's
// thread is blocked on the prompt ranks throughout, while a clock drives the slow ones.
TEST_CASE("no schedule that can end is taken for a deadlock, however slow its ranks and messages") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    stress::Random random(seed);
    const std::size_t ranks = 2 + random.below(5);
    const std::size_t processes = 1 + random.below(ranks);
    Attached team(seed, processes, ranks);
    Caller caller(team);
    Scheduler& clock = Engine::of(team.world[0]).scheduler();
    const auto after = [&](Duration delay) {
      const auto promise = std::make_shared<Promise<void>>(team.world[0].promise<void>());
      clock.call_at(clock.now() + delay, [promise] { promise->set_value(); });
      return promise->future();
    };
    // The thread makes each member's first call, and so is known as its thread.
    std::vector<Future<void>> chains;
    chains.reserve(ranks);
    for (std::size_t rank = 0; rank < ranks; ++rank) chains.push_back(team[rank].barrier("start"));
    const std::size_t slow = random.below(ranks);
    for (std::int32_t round = 0; round < 8; ++round) {
      Encounter encounter{some_kind(random), shuffled_ranks(random, ranks),
                          std::to_string(random.below(2))};
      const bool is_collective = encounter.kind == Encounter::Kind::collective;
      encounter.ranks.resize(is_collective ? 2 + random.below(ranks - 1) : 2);
      for (const std::size_t rank : encounter.ranks) {
        const Duration delay = 1ms * random.below(700);
        if (rank < slow) chains[rank] = chains[rank].then([=] { return after(delay); });
        chains[rank] = chains[rank].then(
            [&caller, encounter, rank, round] { return caller.call(encounter, rank, round); });
      }
    }
    const std::size_t stalled = random.below(processes);
    clock.call_at(clock.now() + 1us * (1 << random.below(20)),
                  [&] { team.world.stall(stalled, 1s); });
    const std::vector prompt(chains.begin() + static_cast<std::ptrdiff_t>(slow), chains.end());
    check_error(when_all(prompt).wait(), Code::ok);
    check_error(when_all(chains).wait(), Code::ok);
    team.pause(2s);
  }
}

TEST_CASE("a cycle of three is found after stall_after if its calls give no deadlock_after") {
  Attached team(GENERATE(1, 2), 3, 3, {.stall_after = 3s, .log_level = LogLevel::error});
  const Scheduler& clock = Engine::of(team.world[0]).scheduler();
  const Instant start = clock.now();
  std::vector<Future<void>> calls;
  calls.reserve(3);
  for (int rank = 0; rank < 3; ++rank) {
    calls.push_back(
        team[rank].barrier("k", {.group = Group("pair", {cpu(rank), cpu((rank + 1) % 3)})}));
  }
  for (const Status& outcome : outcomes_of(calls))
    check_error(outcome, Code::deadlock, {"cpu:0 is there", "cpu:1 is there", "cpu:2 is there"});
  CHECK(clock.now() - start >= 3s);
}

TEST_CASE("a member that is late for a deadlock gets one error too, and all then go on together") {
  const std::size_t processes = GENERATE(1, 3);
  const bool is_in_both = GENERATE(false, true);
  CAPTURE(processes, is_in_both);
  Attached team(2, processes, 3);
  Caller caller(team);
  const Encounter world{.ranks = {0, 1, 2}, .key = "world"};
  Encounter other{.ranks = {0, 1}, .key = "other"};
  if (is_in_both) other.ranks.push_back(2);
  std::vector calls{caller.call(world, 0, 1), caller.call(other, 1, 1)};
  if (is_in_both) {
    // Whichever key it comes to, it would then be behind with the other.
    const Future<void> clock =
        team[0].barrier("clock", {.group = Group("pair", {cpu(0), cpu(2)}), .timeout = 2s});
    check_error(clock.wait(), Code::deadline_exceeded);
  } else {
    for (const Status& outcome : outcomes_of(calls)) check_error(outcome, Code::deadlock);
  }
  calls.push_back(caller.call(world, 2, 1));
  for (const Status& outcome : outcomes_of(calls)) check_error(outcome, Code::deadlock);
  calls.clear();
  for (const Encounter& encounter : {world, other}) {
    for (const std::size_t rank : encounter.ranks) calls.push_back(caller.call(encounter, rank, 2));
  }
  for (const Status& outcome : outcomes_of(calls)) check_error(outcome, Code::ok);
}

TEST_CASE("a cycle is found among those that remain, when a process has left") {
  Attached team(2, 3, 3);
  team.world.end(2);
  std::array<std::int32_t, 2> rooms{};
  const CallOptions options{.deadlock_after = brief_block};
  const auto ignore = [](std::size_t) {};
  for (const Status& outcome :
       outcomes_of({team[0].receive_any("k", std::span(rooms).first(1), options).then(ignore),
                    team[1].receive("k", std::span(rooms).last(1), 0, options)}))
    check_error(outcome, Code::deadlock, {"from any member", "from cpu:0 to cpu:1"});
}

// Rank 0 calls "a" and rank 1 calls "b", and each waits in brief slices on a thread of its own.
TEST_CASE("threads that poll are blocked, unless another thread has made a member's calls") {
  const std::size_t processes = GENERATE(1, 2);
  const bool has_helper = GENERATE(false, true);
  CAPTURE(processes, has_helper);
  const World world = world_of(processes, {.cpus = 2});
  const Group& all = world[0].devices();
  std::array team{world[0].attach(all, 0), world[processes - 1].attach(all, 1)};
  const CallOptions options{.deadlock_after = 50ms};
  std::latch has_started(has_helper ? 1 : 0);
  std::array<Status, 4> outcomes;
  const auto poll = [&](std::size_t rank) {
    has_started.wait();
    const Future<void> call = team[rank].barrier(rank == 0 ? "a" : "b", options);
    for (int slices = 0; slices < 3000 && !call.wait_for(20ms);) ++slices;
    outcomes[rank] = call.ready() ? call.wait() : Status(Code::internal, "it has not settled");
  };
  const auto help = [&] {
    team[0].barrier("alone", {.group = Group("alone", {cpu(0)})}).get();
    has_started.count_down();
    stress::pause(world[0], 700ms);
    outcomes[2] = team[0].barrier("b", options).wait();
    if (outcomes[2].ok()) outcomes[3] = team[1].barrier("a").wait();
  };
  {
    const std::jthread first(poll, 0);
    const std::jthread second(poll, 1);
    if (has_helper) help();
  }
  for (const Status& outcome : std::span(outcomes).first(has_helper ? 4 : 2))
    check_error(outcome, has_helper ? Code::ok : Code::deadlock);
}

}  // namespace
}  // namespace rondo::test
