#include <stdexcept>
#include <thread>

#include "runtime/replica/replicas.hpp"

namespace rondo::test {
namespace {

TEST_CASE("the host's threads attach, and make the same calls") {
  Runtime runtime({.cpus = 3});
  std::vector<Status> all(3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (std::size_t rank = 0; rank < 3; ++rank) {
      threads.emplace_back([&, rank] {
        all[rank] = status_of([&] {
          for (std::size_t step = 0; step < 100; ++step) {
            Replica self = runtime.attach(runtime.devices(), rank);
            Numbers data = numbers(rank, step * 97, step);
            self.all_reduce("sum", data).get();
            expect(data == summed(3, step * 97, step));
          }
        });
      });
    }
  }
  check_all(all, Code::ok, {});
  check_nothing_is_left(runtime);
}

TEST_CASE("a rank is attached once at a time") {
  Runtime runtime({.cpus = 2});
  const auto attach = [&](std::size_t rank) {
    return status_of([&] { return runtime.attach(runtime.devices(), rank); });
  };
  {
    Replica first = runtime.attach(runtime.devices(), 1);
    const Replica moved = std::move(first);
    check_error(attach(1), Code::failed_precondition, {"rank 1", "attached already"});
  }
  check_error(attach(1), Code::ok);
  check_error(attach(2), Code::out_of_range, {"0 to 1"});
}

TEST_CASE("an attached thread meets the nodes of graphs, and gets its memory back") {
  Runtime runtime({.cpus = 2});
  const Group all = runtime.devices();
  Replica self = runtime.attach(all, 0);
  std::int64_t number = 30;
  const View scalar(&number, DType::i64, {});

  const Future<Outputs> sum = runtime.run(summand(all, 1), {integer(12)});
  self.all_reduce("sum", scalar).get();
  CHECK(number == 42);
  CHECK(integer_of(sum) == 42);

  const Future<Outputs> received = runtime.run(receiver(all));
  self.send("line", scalar, 1).get();
  number = 0;
  CHECK(integer_of(received) == 42);

  runtime.run(sender(all, 1), {integer(7)}).get();
  runtime.attach(all, 1).receive("line", scalar, 0).get();
  CHECK(number == 7);
}

TEST_CASE("a thread that leaves by an exception is heard of once by each peer, however late") {
  Runtime runtime({.cpus = 3});
  const Group all = runtime.devices();
  {
    Replica waiting = runtime.attach(all, 1);
    const Future<void> pending = waiting.barrier("step");
    CHECK_THROWS([&] {
      const Replica leaving = runtime.attach(all, 0);
      throw std::runtime_error("no data");
    }());
    check_error(pending.wait(), Code::cancelled, {"replica 0", "exception"});
  }
  Replica first = runtime.attach(all, 0);
  Replica second = runtime.attach(all, 1);
  const Future<void> afresh = when_all(first.barrier("step"), second.barrier("step"));
  check_error(runtime.attach(all, 2).barrier("step").wait(), Code::cancelled, {"exception"});
  CHECK_FALSE(afresh.ready());
  check_error(runtime.attach(all, 2).barrier("step").wait(), Code::ok);
  check_error(afresh.wait(), Code::ok);
  check_nothing_is_left(runtime);
}

TEST_CASE("an abort gives its cause, until the group is reset") {
  Runtime runtime({.cpus = 3});
  const Group all = runtime.devices();
  runtime.attach(all, 0).abort({Code::unavailable, "the disk is gone"});
  check_error(runtime.attach(all, 1).barrier("step").wait(), Code::unavailable,
              {"replica 0: the disk is gone"});
  runtime.reset(all);
  check_error(
      when_all(runtime.attach(all, 0).barrier("step"), runtime.attach(all, 1).barrier("step"),
               runtime.attach(all, 2).barrier("step"))
          .wait(),
      Code::ok);
}

TEST_CASE("an attached thread may outlive its runtime") {
  std::optional<Runtime> runtime(std::in_place, RuntimeOptions{.cpus = 2});
  Replica self = runtime->attach(runtime->devices(), 0);
  const Future<void> pending = self.barrier("step");
  runtime.reset();
  CHECK(pending.ready());
  check_error(pending.wait(), Code::cancelled, {"shutting down"});
  check_error(self.barrier("step").wait(), Code::failed_precondition, {"keep the Runtime"});
}

}  // namespace
}  // namespace rondo::test
