// Futures that come to wait for a call on the caller's memory, and how they are dropped.
#include <latch>
#include <memory>
#include <optional>

#include "runtime/replica/replicas.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

struct Pair {
  Runtime runtime{{.cpus = 2}};
  Replica first = runtime.attach(runtime.devices(), 0);
  Replica second = runtime.attach(runtime.devices(), 1);
};

Future<void> sum_after(Future<void> start, Replica& self, std::string key, Numbers& data) {
  co_await start;
  co_await self.all_reduce(key, data);
}

Future<void> overlapped(Replica& self, Numbers& data, Future<void> compute) {
  const Future<void> sum = self.all_reduce("sum", data);
  co_await compute;
  co_await sum;
}

Future<void> in_turn(Future<void> first, Future<void> second) {
  co_await first;
  co_await second;
}

Future<void> settled() { return when_all(std::vector<Future<void>>()); }

TEST_CASE("dropping a chain or a coroutine recalls the call that it has come to wait for") {
  Pair pair;
  Numbers data = numbers(0, 3);
  Promise<void> start;
  const Promise<void> never;
  std::optional<Future<void>> last;
  const auto call = [&] { return pair.first.all_reduce("sum", data); };
  SECTION("a chain that starts it at once") { last = settled().then(call); }
  SECTION("a chain that starts it later") { last = start.future().then(call); }
  SECTION("a longer chain") {
    last = when_all(start.future().then(call).then([] {}));
  }
  SECTION("a coroutine that has yet to await it") {
    last = overlapped(pair.first, data, never.future());
  }
  SECTION("a chain that waits for the host too") { last = when_all(call(), never.future()); }
  SECTION("a coroutine") { last = sum_after(start.future(), pair.first, "sum", data); }
  SECTION("a chain from a coroutine") {
    last = sum_after(start.future(), pair.first, "sum", data).then([] {});
  }
  start.set_value();
  last.reset();

  Numbers other = numbers(1, 3);
  check_error(pair.second.all_reduce("sum", other).wait(), Code::cancelled, {"dropped"});
  CHECK(data == numbers(0, 3));
}

TEST_CASE("dropping a chain that borrows nothing leaves it running") {
  bool was_cancelled = false;
  Promise<void> start([&] { was_cancelled = true; });
  bool has_run = false;
  std::ignore = start.future().then([&] { has_run = true; });
  start.set_value();
  CHECK(has_run);
  CHECK_FALSE(was_cancelled);
}

TEST_CASE("a coroutine settles only when the calls among its arguments have been recalled") {
  Pair pair;
  Numbers data = numbers(0, 3);
  Promise<void> first;
  std::optional<Future<void>> both;
  std::optional<Promise<void>> witness;
  bool was_ready = true;
  {
    const Future<void> sum = pair.first.all_reduce("sum", data);
    // The recall of the join cancels this too, and so shows when it happens.
    witness.emplace([&] {
      was_ready = both->ready();
      witness->set_value();
    });
    both = in_turn(first.future(), when_all(sum, witness->future()));
  }
  first.set_error({Code::unavailable, "gone"});
  check_error(both->wait(), Code::unavailable);
  CHECK_FALSE(was_ready);
}

TEST_CASE("a stopped replica does not wait for a promise that comes after its call") {
  const bool is_coroutine = GENERATE(false, true);
  Runtime runtime({.cpus = 2});
  const Promise<void> never;
  const auto body = [&](Replica& self) {
    const Future<void> barrier = self.barrier("step");
    if (self.rank() == 1) {
      barrier.get();
      throw Error(Code::not_found, "no data");
    }
    (is_coroutine ? in_turn(barrier, never.future()) : barrier.then([&] {
      return never.future();
    })).get();
  };
  check_error(runtime.replicate(runtime.devices(), body).wait(), Code::not_found, {"no data"});
}

TEST_CASE("replicas that come to wait for each other through coroutines get a deadlock") {
  Runtime runtime({.cpus = 2});
  Promise<void> start;
  std::latch waiting(2);
  std::vector<Status> all(2);
  const Future<void> replicas =
      runtime.replicate(runtime.devices(), [&, started = start.future()](Replica& self) {
        Numbers data(1);
        const Future<void> sum = sum_after(started, self, std::to_string(self.rank()), data);
        waiting.count_down();
        all[self.rank()] = sum.wait();
      });
  waiting.wait();
  CHECK_FALSE(replicas.wait_for(5ms));
  start.set_value();
  replicas.get();
  check_all(all, Code::deadlock, {"key \"0\"", "key \"1\""});
}

TEST_CASE("there is no deadlock while a coroutine has yet to make the missing call") {
  Runtime runtime({.cpus = 2});
  Promise<void> start;
  const Future<void> replicas =
      runtime.replicate(runtime.devices(), [started = start.future()](Replica& self) {
        Numbers data(1);
        const Future<void> sum = sum_after(self.rank() == 0 ? started : settled(), self, "a", data);
        if (self.rank() == 1) sum.get();
        self.barrier("b").get();
        sum.get();
      });
  CHECK_FALSE(replicas.wait_for(100ms));
  start.set_value();
  check_error(replicas.wait(), Code::ok);
}

TEST_CASE("a task may drop the chain that waits for it") {
  Pair pair;
  Promise<void> done;
  const Future<void> is_done = done.future();
  std::latch is_chained(1);
  std::optional<Future<void>> own;
  const Future<void> task = pair.runtime.submit(cpu(0), [&] {
    is_chained.wait();
    own.reset();
    done.set_value();
  });
  own = when_all(pair.first.barrier("step"), task);
  is_chained.count_down();
  check_error(is_done.wait(), Code::ok);
  std::ignore = task.wait();
}

TEST_CASE("a callback may drop the last copy of its own future") {
  Pair pair;
  Promise<void> done;
  const Future<void> is_done = done.future();
  std::optional<Future<void>> own;
  own = pair.first.barrier("step").then([&] {
    own.reset();
    done.set_value();
  });
  pair.second.barrier("step").get();
  check_error(is_done.wait(), Code::ok);
}

TEST_CASE("replicas may hold the last copy of their own future, or drop it") {
  const bool drops_it = GENERATE(false, true);
  Promise<void> go;
  Promise<void> gone;
  const Future<void> is_gone = gone.future();
  struct Job {
    Promise<void> end;
    std::optional<Future<void>> replicas{};
  };
  auto job = std::make_shared<Job>(std::move(gone));
  Runtime runtime({.cpus = 1});
  job->replicas =
      runtime.replicate(runtime.devices(), [job, drops_it, may_go = go.future()](Replica&) {
        may_go.get();
        if (drops_it) job->replicas.reset();
      });
  job.reset();
  go.set_value();
  check_error(is_gone.wait(), Code::cancelled, {"promise was dropped"});
}

TEST_CASE("a replica that polls lets the others on its thread run") {
  Runtime runtime({.cpus = 2, .threads = 1});
  check_replicas(runtime, [](Replica& self) {
    const Future<void> barrier = self.barrier("step");
    for (int polls = 0; !barrier.wait_for(0s);) expect(++polls < 1'000'000'000);
  });
}

template <class Body>
concept Replicable =
    requires(Runtime& runtime, Body body) { runtime.replicate(runtime.devices(), body); };

TEST_CASE("a body whose result would be lost does not compile") {
  STATIC_REQUIRE(Replicable<void (*)(Replica&)>);
  STATIC_REQUIRE(!Replicable<Future<void> (*)(Replica&)>);
  STATIC_REQUIRE(!Replicable<Status (*)(Replica&)>);
}

}  // namespace
}  // namespace rondo::test
