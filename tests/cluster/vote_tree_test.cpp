// Votes that other processes relay: what they cost, and that they say what direct ones would.

#include "cluster/vote_tree.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "attached.hpp"
#include "core/hash.hpp"
#include "runtime/engine.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;
using Numbers = std::vector<std::int32_t>;

constexpr CollectiveTuning relayed_votes{.vote_fanout = deep_tree};
constexpr CollectiveTuning direct_votes{.vote_fanout = {.top = 64}};
const RuntimeOptions silent{.log_level = LogLevel::error};

Status outcome_of(const Future<void>& call) {
  const Status outcome = call.wait();
  REQUIRE(call.ready());
  return outcome;
}

TEST_CASE("the edges of votes join all the processes, within 2 log2 P rounds and messages") {
  for (std::uint32_t count = 2; count <= 1100; count += count < 110 ? 1 : 33) {
    CAPTURE(count);
    Processes processes;
    for (std::uint32_t place = 0; place < count; ++place) processes.push_back(3 * place + 1);
    std::vector<std::vector<VoteEdge>> edges(count);
    std::vector<int> depths(count);
    bool is_sound = true;
    for (std::uint32_t place = 0; place < count; ++place) {
      find_vote_edges(processes, processes[place], {}, edges[place]);
      if (const VoteEdge& up = edges[place][0]; up.role == VoteEdge::Role::parent) {
        depths[place] = depths[up.process / 3] + 1;
        is_sound = is_sound && std::ranges::count(edges[up.process / 3], processes[place],
                                                  &VoteEdge::process) == 1;
      }
      is_sound = is_sound && static_cast<double>(edges[place].size()) <= 2 * std::log2(count);
    }
    // Process 0 hears of every other, once.
    std::uint32_t heard = 0;
    for (const VoteEdge& edge : edges[0]) heard += (edge.last - edge.process) / 3 + 1;
    REQUIRE(is_sound);
    REQUIRE(heard == count - 1);
    REQUIRE(2 * std::ranges::max(depths) + 1 <= 2 * std::log2(count));
  }
}

TEST_CASE("equal votes of neighbours become one, and each process keeps its own") {
  stress::Random random(1);
  Votes votes;
  for (int round = 0; round < 200; ++round) {
    Processes processes(2 + random.below(12));
    std::iota(processes.begin(), processes.end(), 0);
    std::vector<Vote> given;
    std::ptrdiff_t runs = 0;
    for (const std::uint32_t process : processes) {
      const bool is_new = process == 0 || random.one_in(3);
      runs += is_new ? 1 : 0;
      const std::string text = std::to_string(runs);
      given.push_back(runs % 3 == 0 ? Vote{.status = {Code::internal, text}}
                                    : Vote{.payload = text});
    }
    Processes order = processes;
    random.shuffle(order);
    for (const std::uint32_t process : order)
      votes.add(process, process, given[process].status).payload = given[process].payload;
    const auto never = [](std::span<const VoteRange>, std::string&) { return false; };
    votes.shrink(0, processes[random.below(processes.size())], never);
    votes.shrink(0, processes.back(), never);
    REQUIRE(votes.end() - votes.begin() == runs);
    REQUIRE(std::ranges::equal(votes.take_by_process(processes, processes.size()), given,
                               [](const Vote& one, const Vote& other) {
                                 return one.payload == other.payload &&
                                        one.status.message() == other.status.message();
                               }));
  }
}

TEST_CASE("a message of a small sum or a broadcast has one tensor, however many it speaks for") {
  constexpr std::size_t processes = 64;
  constexpr std::size_t count = 256;
  const bool sums = GENERATE(true, false);
  const std::size_t ranks = processes * GENERATE(1, 2);
  Attached team(1, processes, ranks, silent, CollectiveTuning{});
  const auto bytes_sent = [&](std::size_t process) {
    return Engine::of(team.world[process]).cluster().link()->bytes_sent();
  };
  const std::array before{bytes_sent(0), bytes_sent(16)};
  std::vector<Numbers> data(ranks, Numbers(count));
  std::vector<Future<void>> calls;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    std::iota(data[rank].begin(), data[rank].end(), static_cast<std::int32_t>(1000 * rank));
    calls.push_back(sums ? team[rank].all_reduce("k", data[rank])
                         : team[rank].broadcast("k", data[rank], 37));
  }
  for (const Status& outcome : outcomes_of(calls)) check_error(outcome, Code::ok);
  Numbers expected;
  for (std::size_t place = 0; place < count; ++place) {
    expected.push_back(
        static_cast<std::int32_t>(sums ? ranks * (500 * (ranks - 1) + place) : 37'000 + place));
  }
  CHECK(std::ranges::count(data, expected) == std::ssize(data));
  // Each of these has three peers and six children.
  constexpr std::size_t most = 9 * (count * sizeof(std::int32_t) + 300);
  CHECK(bytes_sent(0) - before[0] < most);
  CHECK(bytes_sent(16) - before[1] < most);
}

// Every rank makes the seed's call on a shuffled group, and a few make it in another way.
std::vector<std::string> messages_of_mistakes(std::uint64_t seed, CollectiveTuning tuning) {
  stress::Random random(seed);
  const std::size_t processes = 3 + random.below(8);
  const std::size_t ranks = processes + random.below(8);
  if (random.one_in(3)) tuning.offered_bytes = random.pick<std::size_t>({0, 4 * ranks + 4});
  Attached team(seed, processes, ranks, silent, tuning);
  std::vector<Device> members(team.all.devices().begin(), team.all.devices().end());
  if (random.one_in(2)) random.shuffle(members);
  const Group group("some", members);
  const std::size_t kind = random.below(4);
  std::deque<Numbers> memory;
  std::vector<Future<void>> calls;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    const std::size_t mistake = random.one_in(6) ? 1 + random.below(3) : 0;
    const std::string site = fmt::format("rank{}.py:1", rank);
    const CallOptions options{
        .group = group, .site = site, .description = mistake == 1 ? "other" : ""};
    Numbers& input = memory.emplace_back(ranks + (mistake == 2 ? 2 : 1));
    Replica& self = team[rank];
    if (kind == 0) {
      calls.push_back(
          self.all_reduce("k", input, mistake == 3 ? Reduce::max : Reduce::sum, options));
    } else if (kind == 1) {
      calls.push_back(self.broadcast("k", input, mistake == 3 ? 1 : 0, options));
    } else if (kind == 2) {
      Numbers& output = memory.emplace_back(ranks * (ranks + 1) + (mistake == 3 ? 1 : 0));
      calls.push_back(self.all_gather("k", input, output, options));
    } else {
      // The first rank's part has two elements.
      Numbers& output = memory.emplace_back(mistake == 3 ? 1 : 2);
      calls.push_back(self.reduce_scatter("k", input, output, Reduce::sum, options));
    }
  }
  std::vector<std::string> messages;
  for (const Status& outcome : outcomes_of(calls)) messages.push_back(outcome.message());
  return messages;
}

TEST_CASE("signatures that were combined on the way give the message that direct ones do") {
  std::size_t failures = 0;
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    const std::vector<std::string> messages = messages_of_mistakes(seed, relayed_votes);
    REQUIRE(messages == messages_of_mistakes(seed, direct_votes));
    // A call may put its own site in front.
    const std::string& cause = *std::ranges::min_element(messages, {}, &std::string::size);
    for (const std::string& message : messages)
      REQUIRE((cause.empty() ? message.empty() : message.ends_with(cause)));
    failures += messages[0].empty() ? 0 : 1;
  }
  CHECK((failures > 60 && failures < 120));
}

TEST_CASE("a timeout names just who is missing, wherever in the tree the two are") {
  constexpr std::size_t ranks = 8;
  const Duration timeout = GENERATE(as<Duration>{}, 90ms, 2s);
  Attached team(1, ranks, ranks, silent, relayed_votes);
  for (std::size_t late = 0; late < ranks; ++late) {
    for (const std::size_t hasty : {(late + 1) % ranks, (late + 5) % ranks}) {
      CAPTURE(late, hasty);
      std::vector<Future<void>> calls;
      for (std::size_t rank = 0; rank < ranks; ++rank) {
        CallOptions options;
        if (rank == hasty) options.timeout = timeout;
        if (rank != late) calls.push_back(team[rank].barrier("k", options));
      }
      std::ignore = outcomes_of(calls);
      calls.push_back(team[late].barrier("k"));
      for (const Status& outcome : outcomes_of(calls)) {
        check_error(outcome, Code::deadline_exceeded);
        CHECK(outcome.message().ends_with(fmt::format(" s; cpu:{} is missing", late)));
      }
    }
  }
}

TEST_CASE("a relay that is frozen is named as missing, and those behind it are not") {
  Attached team(1, 8, 8, silent, relayed_votes);
  team.world.stall(4, 2s);
  std::vector<Future<void>> calls;
  for (const std::size_t rank : {0, 1, 2, 3, 5, 6, 7}) calls.push_back(team[rank].barrier("k"));
  team.pause(1s);
  CHECK_THAT(team.world[3].describe(),
             Catch::Contains("cpu:4 is missing; cpu:5, cpu:6, cpu:7 are yet to be heard from"));
  calls.push_back(team[4].barrier("k"));
  for (const Status& outcome : outcomes_of(calls)) check_error(outcome, Code::ok);
}

TEST_CASE("a process that has ended its runtime fails a call at once, though no relay makes it") {
  constexpr std::size_t ranks = 8;
  for (std::size_t gone = 0; gone < ranks; ++gone) {
    CAPTURE(gone);
    Attached team(gone, ranks, ranks, silent, relayed_votes);
    team.world.end(gone);
    const Scheduler& clock = Engine::of(team.world[(gone + 1) % ranks]).scheduler();
    for (std::size_t rank = ranks; rank-- > 0;) {
      if (rank == gone) continue;
      const Instant start = clock.now();
      check_error(outcome_of(team[rank].barrier("k")), Code::unavailable,
                  {fmt::format("process {0} (cpu:{0}) has ended its runtime", gone)});
      CHECK(clock.now() - start < 50ms);
    }
  }
}

TEST_CASE("processes that leave as soon as a call has failed are not blamed for it") {
  const RuntimeOptions options{.log_level = LogLevel::error, .peer_timeout = 5s};
  Attached team(GENERATE(1, 2, 3), 13, 13, options, CollectiveTuning{});
  team.world.end(5);
  // Process 8 can hear of the cause only from process 0, which a child keeps from passing votes on.
  team.world.network().sever(4, 8);
  team.world.stall(1, 3s);
  std::vector<Future<void>> calls;
  for (const std::size_t rank : {4, 0, 8}) calls.push_back(team[rank].barrier("k"));
  std::ignore = calls[1].wait();
  Engine::of(team.world[0]).begin_shut_down();
  team.pause(2s);
  for (const Future<void>& call : calls)
    check_error(outcome_of(call), Code::unavailable, {"process 5 (cpu:5) has ended its runtime"});
  // The broken route must be found before the runtimes can end.
  for (int second = 0; second < 10; ++second) team.pause(1s);
}

Future<std::vector<Vote>> vote_of(Runtime& runtime, const std::string& name) {
  Assembly& assembly = Engine::of(runtime).cluster().assembly();
  return gather(assembly, {hash_text(name)}, assembly.spread().everyone(), {}, HostCall{1, name});
}

TEST_CASE(
    "a relay that has passed on its votes does not leave before it has passed down the rest") {
  World world(1, stress::simulated(1).scheduler, std::vector(8, silent), relayed_votes);
  std::vector<Future<std::vector<Vote>>> votes;
  for (std::size_t process = 1; process < 8; ++process)
    votes.push_back(vote_of(world[process], "v"));
  const auto slow = Gathering::join(Engine::of(world[0]).cluster().assembly(), {hash_text("v")},
                                    Engine::of(world[0]).spread().everyone());
  stress::pause(world[0], 10ms);
  Engine::of(world[4]).begin_shut_down();
  stress::pause(world[0], 3s);
  votes.push_back(slow->vote({}));
  for (const auto& each : votes) check_error(verdict_of(each.get()), Code::ok);
}

TEST_CASE("calls that never meet are found between processes that are no neighbours") {
  const RuntimeOptions hasty{.stall_after = 100ms, .log_level = LogLevel::error};
  const World world(1, stress::simulated(1).scheduler, std::vector(8, hasty), relayed_votes);
  const auto left = vote_of(world[3], "left");
  stress::pause(world[0], 2s);
  CHECK_FALSE(left.ready());
  const auto right = vote_of(world[7], "right");
  for (const auto& votes : {left, right}) {
    check_error(verdict_of(votes.get()), Code::deadlock,
                {"process 3 has called left", "process 7 has called right"});
  }
}

// Ranks 1 and 3 have both called, and each lacks the other's vote, which waits at process 0.
TEST_CASE("a vote that a relay holds up is not taken for a deadlock") {
  Attached team(GENERATE(1, 2, 3), 4, 4, silent, relayed_votes);
  const CallOptions options{.deadlock_after = 50ms};
  team.world.stall(0, 3s);
  std::vector<Future<void>> calls;
  calls.reserve(4);
  for (std::size_t rank = 0; rank < 4; ++rank) calls.push_back(team[rank].barrier("all", options));
  for (const Status& outcome : outcomes_of(calls)) check_error(outcome, Code::ok);
}

TEST_CASE("replicas whose votes are relayed fail as they do in one process") {
  const World world = world_of(8, {.cpus = 8}, relayed_votes);
  const auto check_everywhere = [&](const std::function<void(Replica&)>& body, Code code,
                                    std::string_view part) {
    for (const Future<void>& team : replicate_everywhere(world, body))
      check_error(team.wait(), code, {part});
  };
  check_everywhere(
      [](Replica& self) {
        if (self.rank() == 6) throw Error(Code::out_of_range, "no more data");
        self.barrier("a").get();
      },
      Code::out_of_range, "replica 6: no more data");
  check_everywhere(
      [](Replica& self) {
        if (self.rank() != 4) self.barrier("a").get();
      },
      Code::failed_precondition, "replica 4 has returned without making this call");
  check_everywhere(
      [](Replica& self) {
        self.barrier(self.rank() == 7 ? "b" : "a").get();
        self.barrier(self.rank() == 7 ? "a" : "b").get();
      },
      Code::deadlock, "cpu:4, cpu:5, cpu:6 are there; cpu:7 is missing");
}

}  // namespace
}  // namespace rondo::test
