// What a process plans for a large collective among many, with no runtime or network.

#include <deque>
#include <vector>

#include "collective/remote/route.hpp"
#include "collective/remote/span.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

struct Planned {
  std::size_t rounds = 0;
  std::size_t messages = 0;
  std::size_t bytes = 0;
};

// Each process has one rank, which all-reduces that many bytes in place.
Planned plan_of(std::size_t process, std::size_t processes, std::int64_t bytes,
                const CollectiveTuning& tuning = {}) {
  const Group all = Group::of_cpus(processes);
  const auto span = Span::of({.key = "k", .group = all}, Spread(all, process, processes, {}));
  const CollectiveCall call;
  const Tensor data(DType::f32, {bytes / 4});
  std::deque<Member> members(processes);
  std::vector<Member*> participants;
  for (Member& member : members) {
    member.meeting = &span->meeting;
    member.participant = participants.size();
    member.call = &call;
    member.is_proxy = true;
    member.input = data;
    participants.push_back(&member);
  }
  Arrangement arrangement;
  arrangement.arrange(participants, tuning, span.get());
  members[process].output = data;
  LocalAccess access;
  access.open(participants, *arrangement.algorithm());
  const Route route = make_route(*span, arrangement, access, members[process], nullptr);
  Planned planned;
  for (const Route::Stage& stage : route.stages) {
    planned.rounds += stage.transfers.empty() ? 0 : 1;
    for (const Transfer& transfer : stage.transfers) {
      planned.messages += transfer.is_sent ? 1 : 0;
      planned.bytes += transfer.is_sent ? transfer.data.size() : 0;
    }
  }
  return planned;
}

constexpr std::int64_t mebibyte = 1 << 20;

TEST_CASE("a large auto all-reduce takes a few rounds, each with a few messages") {
  const auto [processes, rounds, messages] = GENERATE(table<std::size_t, std::size_t, std::size_t>(
      {{2, 2, 2}, {8, 2, 14}, {16, 4, 12}, {64, 4, 28}, {512, 6, 42}, {1024, 8, 40}}));
  for (const std::size_t process : {std::size_t{0}, processes / 3, processes - 1}) {
    CAPTURE(processes, process);
    const Planned planned = plan_of(process, processes, mebibyte);
    CHECK(planned.rounds == rounds);
    CHECK(planned.messages == messages);
    CHECK(planned.bytes == 2 * (processes - 1) * mebibyte / processes);
  }
}

TEST_CASE("a count of processes that is no power of two at most doubles what one sends") {
  const std::size_t processes = GENERATE(as<std::size_t>{}, 257, 513, 700, 1023);
  for (std::size_t process = processes; process > 0; process /= 2) {
    CAPTURE(processes, process);
    const Planned planned = plan_of(process - 1, processes, mebibyte);
    CHECK(planned.rounds <= 8);
    CHECK(planned.messages <= std::size_t{2} * 42);
    CHECK(planned.bytes <= 4 * mebibyte);
  }
}

TEST_CASE("auto goes directly where halving would send more than its messages are worth") {
  CHECK(plan_of(0, 48, mebibyte / 16).rounds == 4);
  const Planned large = plan_of(0, 48, 12 * mebibyte);
  CHECK(large.rounds == 2);
  CHECK(large.messages == std::size_t{2} * 47);
}

std::size_t ring_steps_asked_for = 0;

TEST_CASE("a process plans a ring from its own steps and its neighbour's") {
  Algorithm counted = ring_all_reduce;
  counted.step = [](const Layout& layout, std::size_t rank, std::int64_t index) {
    ++ring_steps_asked_for;
    return ring_all_reduce.step(layout, rank, index);
  };
  ring_steps_asked_for = 0;
  const Planned planned = plan_of(5, 1024, mebibyte, {.automatic = &counted});
  CHECK(planned.messages == std::size_t{2} * 1023);
  // For two ranks, in each of two walks.
  CHECK(ring_steps_asked_for <= 4 * planned.messages);
}

}  // namespace
}  // namespace rondo::test
