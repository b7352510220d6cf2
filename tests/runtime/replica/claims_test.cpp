// Calls in flight together that would share memory.

#include "core/hash.hpp"
#include "runtime/replica/replicas.hpp"

namespace rondo::test {
namespace {

struct TwoMembers {
  Runtime runtime{{.cpus = 2, .log_level = LogLevel::error}};
  Replica first = runtime.attach(runtime.devices(), 0);
  Replica second = runtime.attach(runtime.devices(), 1);
};

TEST_CASE("a call that overlaps one in flight fails for all its members, and harms nothing") {
  TwoMembers two;
  Numbers data = numbers(0, 8);
  Numbers other = numbers(1, 8);
  Numbers spare(4);
  Numbers room(4);
  const Future<void> pending = two.first.all_reduce("busy", data);
  const std::span<std::int64_t> tail = std::span(data).last(2);
  const std::span<std::int64_t> free = std::span(spare).first(2);
  const std::array<std::int64_t, 2> lengths{2, 2};
  const std::vector<std::function<Future<void>()>> calls{
      [&] { return two.first.all_reduce("k", tail); },
      [&] { return two.first.all_reduce("k", {free, tail}); },
      [&] { return two.first.broadcast("k", tail, 0); },
      [&] { return two.first.all_gather("k", tail, room); },
      [&] { return two.first.reduce_scatter("k", spare, tail); },
      [&] { return two.first.all_to_all("k", spare, lengths, room, tail); },
      [&] { return two.first.shift("k", free, tail); }};
  for (const auto& call : calls) {
    check_error(call().wait(), Code::invalid_argument, {"overlaps", "key \"busy\"", "cpu:0"});
    check_error(two.second.barrier("k").wait(), Code::invalid_argument, {"overlaps"});
  }
  check_error(two.second.receive("k", tail, 0).wait(), Code::invalid_argument, {"overlaps"});
  two.second.all_reduce("busy", other).get();
  pending.get();
  CHECK(data == summed(2, 8));
  when_all(two.first.all_reduce("k", tail), two.second.all_reduce("k", free)).get();
}

TEST_CASE("calls in flight may all read one buffer") {
  TwoMembers two;
  Numbers source = numbers(0, 3);
  Numbers sent(3);
  Numbers told(3);
  const Future<void> reads =
      when_all(two.first.send("a", source, 1), two.first.broadcast("b", source, 0));
  when_all(reads, two.second.receive("a", sent, 0), two.second.broadcast("b", told, 0)).get();
  CHECK((sent == source && told == source));
}

TEST_CASE(
    "a call is refused exactly when it and one in flight share an element that either writes") {
  struct Use {
    std::size_t begin;
    std::size_t end;
    bool is_written;
    Future<void> future;
  };
  Numbers memory(600);
  TwoMembers two;
  std::vector<Use> held;
  std::size_t refused = 0;
  for (std::uint64_t turn = 0; turn < 600; ++turn) {
    const auto draw = [&](std::uint64_t which, std::size_t bound) {
      return mix(turn, which) % bound;
    };
    if (held.size() > 6) held.erase(held.begin() + static_cast<std::ptrdiff_t>(draw(0, 7)));
    const std::size_t begin = draw(1, 300);
    const std::size_t end = begin + 1 + draw(2, std::size_t{1} << draw(3, 9));
    const bool is_written = draw(4, 2) == 0;
    const bool clashes = std::ranges::any_of(held, [&](const Use& use) {
      return begin < use.end && use.begin < end && (is_written || use.is_written);
    });
    const std::span<std::int64_t> part = std::span(memory).subspan(begin, end - begin);
    const std::string key = std::to_string(turn);
    const Future<void> call =
        is_written ? two.first.all_reduce(key, part) : two.first.broadcast(key, part, 0);
    // The rendezvous takes calls in order.
    when_all(two.first.barrier("seen"), two.second.barrier("seen")).get();
    CAPTURE(turn);
    REQUIRE(call.ready() == clashes);
    clashes ? void(++refused) : held.push_back({begin, end, is_written, call});
  }
  CHECK((refused > 100 && refused < 500));
}

}  // namespace
}  // namespace rondo::test
