// The traps that lie where fibers, TBB and the C++ runtime meet.

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <array>
#include <atomic>
#include <boost/fiber/operations.hpp>
#include <cfenv>
#include <set>
#include <stdexcept>
#include <thread>

#include "rondo/handler.hpp"
#include "rondo/ops.hpp"
#include "runtime/replica/replicas.hpp"

namespace rondo::test {
namespace {

TEST_CASE("1,024 replicas run on one thread, and on two") {
  const std::size_t threads = GENERATE(1, 2);
  Runtime runtime({.cpus = 1024, .threads = threads});
  const Numbers sums = summed(1024, 4);
  std::vector<std::thread::id> carriers(1024);
  check_replicas(runtime, [&](Replica& self) {
    carriers[self.rank()] = std::this_thread::get_id();
    for (int step = 0; step < 3; ++step) {
      Numbers data = numbers(self.rank(), 4);
      self.all_reduce("sum", data).get();
      expect(data == sums);
    }
  });
  CHECK(std::set(carriers.begin(), carriers.end()).size() <= threads);
}

TEST_CASE("a wake from the fiber's own thread is not lost") {
  Runtime runtime({.cpus = 2, .threads = 1});
  std::vector<Promise<void>> turns(2000);
  std::vector<Future<void>> given;
  given.reserve(turns.size());
  for (const Promise<void>& turn : turns) given.push_back(turn.future());
  check_replicas(runtime, [&](Replica& self) {
    for (std::size_t turn = 0; turn < turns.size(); ++turn)
      turn % 2 == self.rank() ? turns[turn].set_value() : given[turn].get();
  });
}

TEST_CASE("the pool still serves the last replica when the others have long returned") {
  Runtime runtime({.cpus = 6, .threads = GENERATE(1U, 2U)});
  check_replicas(runtime, [&](Replica& self) {
    for (std::size_t step = 0; step < self.rank() * self.rank() * 8; ++step)
      expect(runtime.submit(self.device(), [step] { return step; }).get() == step);
  });
}

TEST_CASE("a replica runs the host's own TBB loops between its waits") {
  Runtime runtime({.cpus = 4, .threads = GENERATE(1U, 2U)});
  check_replicas(runtime, [](Replica& self) {
    for (int step = 0; step < 20; ++step) {
      const Numbers own = numbers(self.rank(), 5000);
      Numbers data(own.size());
      tbb::parallel_for(std::size_t{0}, own.size(), [&](std::size_t at) { data[at] = own[at]; });
      self.all_reduce("sum", data).get();
      expect(data == summed(4, own.size()));
    }
  });
}

TEST_CASE("a replica's wait inside the host's TBB work is refused, where a switch would hang") {
  Runtime runtime({.cpus = 3, .threads = 1});
  const Promise<void> never;
  const bool is_in_loop = GENERATE(true, false);
  const std::vector<Status> all = outcomes(runtime, [&](Replica& self) {
    Status status;
    const auto wait = [&] {
      self.yield();
      std::ignore = self.barrier("dropped by " + std::to_string(self.rank()));
      status = never.future().wait();
    };
    is_in_loop ? tbb::parallel_for(0, 1, [&](int) { wait(); }) : tbb::task_arena(2).execute(wait);
    self.barrier("step").get();
    return status;
  });
  check_all(all, Code::failed_precondition, {"inside a TBB loop"});
}

TEST_CASE("a replica that waits inside catch rethrows its own exception") {
  Runtime runtime({.cpus = 3, .threads = 1});
  const std::vector<Status> all = outcomes(runtime, [](Replica& self) {
    return status_of([&] {
      try {
        throw Error(Code::unavailable, "of " + std::to_string(self.rank()));
      } catch (...) {
        self.barrier("caught").get();
        expect(std::uncaught_exceptions() == 0);
        self.barrier("again").get();
        throw;
      }
    });
  });
  for (std::size_t rank = 0; rank < all.size(); ++rank)
    check_error(all[rank], Code::unavailable, {"of " + std::to_string(rank)});
}

TEST_CASE("replicas on one thread have their own handlers and rounding") {
  Runtime runtime({.cpus = 3, .threads = 1});
  check_replicas(runtime, [&](Replica& self) {
    ParallelDevice own(Group("own", {self.device()}));
    const Scope scope(own);
    const int rounding = std::array{FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}[self.rank()];
    std::fesetround(rounding);
    std::array third{self.rank() == 0 ? 1.0F : 0.0F};
    self.all_reduce("mean", third, Reduce::mean).get();
    expect(std::fegetround() == rounding && third[0] == 0x1.555556p-2F);
    expect(replica_id(runtime).placement() == own.group());
  });
}

TEST_CASE("a long task holds up no replica") {
  Runtime runtime({.cpus = 2, .threads = 1});
  std::atomic<bool> has_ended = false;
  const Future<void> task = runtime.submit(cpu(0), [&] { has_ended.wait(false); });
  check_replicas(runtime, [&](Replica& self) {
    for (int step = 0; step < 100; ++step) self.barrier("step").get();
    has_ended = true;
    has_ended.notify_all();
  });
  check_error(task.wait(), Code::ok);
}

TEST_CASE("a replica has a stack as large as a thread's") {
  Runtime runtime({.cpus = 3, .threads = 1});
  check_replicas(runtime, [](Replica& self) {
    std::array<std::int8_t, std::size_t{6} << 20> large{};
    large.front() = large.back() = static_cast<std::int8_t>(self.rank() + 1);
    self.all_reduce("sum", large).get();
    expect(large.front() == 6 && large.back() == 6);
  });
  check_error(status_of([] { const Runtime tiny({.replica_stack_bytes = 4096}); }),
              Code::invalid_argument, {"replica_stack_bytes"});
}

TEST_CASE("a replica that polls yields to the others on its thread") {
  Runtime runtime({.cpus = 2, .threads = 1});
  check_replicas(runtime, [](Replica& self) {
    const Future<void> met = self.barrier("step");
    boost::this_fiber::yield();
    while (!met.ready()) self.yield();
  });
}

TEST_CASE("a replica starts replicas, and waits in a kernel are refused") {
  Runtime runtime({.cpus = 2, .threads = 1});
  check_replicas(runtime, [&](Replica& self) {
    runtime.replicate(self.group(), [](Replica& inner) { inner.barrier("step").get(); }).get();
    const Promise<void> never;
    const auto wait = [&] { return never.future().wait(); };
    expect(runtime.submit(self.device(), wait).get().code() == Code::failed_precondition);
    self.barrier("step").get();
  });
}

}  // namespace
}  // namespace rondo::test
