// Dropping a chain, a join or a coroutine that uses the caller's memory.
#include <deque>
#include <optional>
#include <random>
#include <vector>

#include "rondo/future.hpp"
#include "support/catch.hpp"

namespace rondo {
namespace {

// Work that stops as soon as it is asked to.
struct Stoppable {
  Future<void> start(bool borrows) {
    Future<void> future = promise.future();
    if (borrows) detail::FutureAccess::state(future)->mark_borrowing();
    return future;
  }

  bool was_stopped = false;
  Promise<void> promise{[this] {
    was_stopped = true;
    promise.set_error({Code::cancelled, "stopped"});
  }};
};

Future<void> one_after_another(std::vector<Future<void>> futures) {
  for (const Future<void>& future : futures) co_await future;
}

TEST_CASE("a dropped link leaves alone a future that is still held, and never calls on") {
  const bool goes_on = GENERATE(false, true);
  Stoppable work;
  std::optional held = work.start(true);
  bool has_called = false;
  const auto call = [&] { has_called = true; };
  SECTION("a join") { CHECK_FALSE(when_all(*held, *held).wait_for(std::chrono::seconds(0))); }
  SECTION("a chain") { std::ignore = held->then(call).then(call); }
  SECTION("a chain that has come to it") {
    std::ignore = when_all(std::vector<Future<void>>()).then([&] { return *held; }).then(call);
  }
  SECTION("a coroutine") { std::ignore = one_after_another({*held}).then(call); }
  CHECK_FALSE(work.was_stopped);
  if (goes_on) {
    work.promise.set_value();
    CHECK(held->wait().ok());
  } else {
    held.reset();
    CHECK(work.was_stopped);
  }
  CHECK_FALSE(has_called);
}

TEST_CASE("a dropped coroutine stops the work that it began before its frame goes") {
  Stoppable work;
  bool was_stopped_in_time = false;
  const auto coroutine = [](bool& in_time) -> Future<void> {
    Stoppable own;
    const std::vector tasks{own.start(false)};
    try {
      co_await when_all(tasks);
    } catch (const Error&) {
      in_time = own.was_stopped;
    }
  };
  std::ignore = coroutine(was_stopped_in_time);
  CHECK(was_stopped_in_time);

  std::optional<Future<void>> last = one_after_another({work.start(false)});
  last.reset();
  CHECK(work.was_stopped);
}

TEST_CASE("a cancel still reaches the futures that are held") {
  Stoppable work;
  const Future<void> held = work.start(true);
  when_all(held).cancel();
  CHECK(work.was_stopped);
}

TEST_CASE("in any web of links, work stops just when nothing that is held leads to it") {
  struct Node {
    std::optional<Future<void>> future;
    std::vector<std::size_t> needs;
  };
  constexpr std::size_t sources = 5;
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    std::deque<Stoppable> work(sources);
    std::vector<Node> nodes;
    nodes.reserve(sources + 8);
    for (Stoppable& each : work) nodes.push_back({each.start(true), {}});
    while (nodes.size() < sources + 8) {
      const std::size_t one = random() % nodes.size();
      const std::size_t other = random() % nodes.size();
      const Future<void>& first = *nodes[one].future;
      const Future<void>& second = *nodes[other].future;
      const auto kind = random() % 3;
      nodes.push_back({kind == 0   ? when_all(first, second)
                       : kind == 1 ? first.then([second] { return second; })
                                   : one_after_another({first, second}),
                       {one, other}});
    }
    for (int drop = 0; drop < 30; ++drop) {
      nodes[random() % nodes.size()].future.reset();
      std::vector<bool> is_needed(nodes.size());
      for (std::size_t at = nodes.size(); at-- > 0;) {
        if (nodes[at].future) is_needed[at] = true;
        for (const std::size_t need : nodes[at].needs)
          is_needed[need] = is_needed[need] || is_needed[at];
      }
      for (std::size_t at = 0; at < sources; ++at) REQUIRE(work[at].was_stopped != is_needed[at]);
    }
  }
}

}  // namespace
}  // namespace rondo
