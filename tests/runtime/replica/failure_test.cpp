#include <atomic>
#include <stdexcept>

#include "runtime/replica/replicas.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a replica that throws fails its peers' waits with that cause") {
  Runtime runtime({.cpus = 4, .threads = GENERATE(1U, 2U)});
  const std::size_t thrower = GENERATE(0, 3);
  std::vector<Status> seen(4);
  const Promise<void> held_by_host;
  const Status outcome = runtime
                             .replicate(runtime.devices(),
                                        [&](Replica& self) {
                                          if (self.rank() == thrower)
                                            throw std::runtime_error("no data");
                                          seen[self.rank()] = self.rank() == 1
                                                                  ? held_by_host.future().wait()
                                                                  : self.barrier("step").wait();
                                        })
                             .wait();
  seen[thrower] = outcome;
  check_all(seen, Code::internal, {"replica " + std::to_string(thrower) + ": no data"});
  check_nothing_is_left(runtime);
  check_replicas(runtime, [](Replica& self) { self.barrier("step").get(); });
}

TEST_CASE("the cause is the exception, and not the call that it dropped") {
  Runtime runtime({.cpus = 2});
  Promise<void> dropped;
  const Future<void> is_dropped = dropped.future();
  Promise<void> heard;
  const Future<void> has_heard = heard.future();
  const auto body = [&](Replica& self) {
    if (self.rank() == 0) {
      std::ignore = is_dropped.wait();
      const Status status = self.barrier("step").wait();
      self.abort(status);
      return heard.set_value();
    }
    try {
      const Future<void> pending = self.barrier("step");
      throw std::runtime_error("no data");
    } catch (...) {
      dropped.set_value();
      std::ignore = has_heard.wait();
      throw;
    }
  };
  check_error(runtime.replicate(runtime.devices(), body).wait(), Code::internal, {"no data"});
}

TEST_CASE("a replica that returns early fails the calls that need it, and no others") {
  Runtime runtime({.cpus = 3, .threads = GENERATE(1U, 2U)});
  const std::size_t leaver = GENERATE(0, 2);
  const Group rest("rest", {cpu(1), cpu(2 - static_cast<int>(leaver))});
  std::vector<Status> all = outcomes(runtime, [&](Replica& self) {
    if (self.rank() == leaver) return Status();
    Status status = self.barrier("all").wait();
    Numbers data(1);
    expect(self.receive("line", data, leaver).wait().code() == Code::failed_precondition);
    self.barrier("rest", {.group = rest}).get();
    return status;
  });
  all.erase(all.begin() + static_cast<std::ptrdiff_t>(leaver));
  check_all(all, Code::failed_precondition,
            {"key \"all\"", "replica " + std::to_string(leaver) + " has returned"});
  check_nothing_is_left(runtime);
}

TEST_CASE("replicas that wait for each other get a deadlock, which says who waits where") {
  Runtime runtime({.cpus = 2, .threads = GENERATE(1U, 2U)});
  check_all(
      outcomes(runtime,
               [](Replica& self) {
                 return self.barrier(self.rank() == 0 ? "loss" : "gradient").then([] {}).wait();
               }),
      Code::deadlock,
      {"key \"loss\" of group \"all\", use 1: cpu:0 is there", "key \"gradient\"",
       "cpu:0 is missing"});
  check_all(outcomes(runtime,
                     [](Replica& self) {
                       Numbers data(1);
                       return self.send("line", data, 1 - self.rank()).wait();
                     }),
            Code::deadlock, {"from cpu:0 to cpu:1", "from cpu:1 to cpu:0"});
  check_nothing_is_left(runtime);
}

TEST_CASE("a deadlock between two replicas is found while a third waits for the host") {
  Runtime runtime({.cpus = 3});
  const Group pair("pair", {cpu(0), cpu(1)});
  Promise<void> found;
  const Future<void> is_found = found.future();
  const std::vector<Status> all = outcomes(runtime, [&](Replica& self) {
    if (self.rank() == 2) return is_found.wait();
    Status status = self.barrier(std::to_string(self.rank()), {.group = pair}).wait();
    if (self.rank() == 0) found.set_value();
    return status;
  });
  check_all({all[0], all[1]}, Code::deadlock, {"pair"});
  CHECK(all[2].ok());
}

TEST_CASE("a wait for a replica that waits for the host is a stall, and no deadlock") {
  Watched watched(2);
  Promise<void> late;
  const Future<void> go = late.future();
  const Future<void> replicas =
      watched.runtime.replicate(watched.runtime.devices(), [&](Replica& self) {
        if (self.rank() == 1) go.get();
        self.barrier("step").get();
      });
  CHECK(has(watched.await("stalled"), "cpu:0 is there (replica 0)"));
  CHECK(has(watched.runtime.describe(), "cpu:1 is missing"));
  late.set_value();
  check_error(replicas.wait(), Code::ok);
}

TEST_CASE("a wait with a limit or a timeout ends by itself, and is no deadlock") {
  Runtime runtime({.cpus = 2});
  check_replicas(runtime, [](Replica& self) {
    const Future<void> first = self.barrier(self.rank() == 0 ? "a" : "b");
    if (self.rank() == 1) first.get();
    if (self.rank() == 0) expect(!first.wait_for(2ms) && !first.wait_for(1ms));
    self.barrier(self.rank() == 0 ? "b" : "a").get();
    expect(first.wait_for(1h));
  });
  check_all(outcomes(runtime,
                     [](Replica& self) {
                       if (self.rank() == 1) self.barrier("later").get();
                       Status status = self.barrier("step", {.timeout = 2ms}).wait();
                       if (self.rank() == 0) self.barrier("later").get();
                       return status;
                     }),
            Code::deadline_exceeded, {"replica 0", "cpu:1 is missing"});
}

TEST_CASE("a dropped call is cancelled for all, and spends its number") {
  Runtime runtime({.cpus = 2});
  check_replicas(runtime, [](Replica& self) {
    Numbers data = numbers(self.rank(), 3);
    if (self.rank() == 0) std::ignore = self.all_reduce("sum", data);
    self.barrier("dropped").get();
    if (self.rank() == 1) expect(self.all_reduce("sum", data).wait().code() == Code::cancelled);
    self.all_reduce("sum", data).get();
    expect(data == summed(2, 3));
  });
}

TEST_CASE("a cancel, a drop or a shutdown ends replicas wherever they wait") {
  std::optional<Runtime> runtime(std::in_place, RuntimeOptions{.cpus = 4});
  const Graph never = receiver(runtime->devices());
  const Promise<void> held_by_host;
  std::atomic<int> started = 0;
  std::vector<Status> seen(4);
  std::optional<Future<void>> replicas =
      runtime->replicate(runtime->devices(), [&, &home = *runtime](Replica& self) {
        const Future<void> awaited = self.rank() == 0 ? self.barrier("step")
                                     : self.rank() == 1
                                         ? home.run(never).then([](const Outputs&) {})
                                         : held_by_host.future();
        ++started;
        started.notify_one();
        seen[self.rank()] =
            self.rank() == 3 ? status_of([&] { return awaited.wait_for(1h); }) : awaited.wait();
      });
  for (int count = 0; count < 4; count = started) started.wait(count);

  SECTION("cancel") {
    replicas->cancel();
    check_error(replicas->wait(), Code::cancelled, {"replicas were cancelled"});
  }
  SECTION("drop") { replicas.reset(); }
  SECTION("shutdown") {
    runtime.reset();
    CHECK(replicas->ready());
    check_error(replicas->wait(), Code::cancelled, {"shutting down"});
  }
  check_all(seen, Code::cancelled, {});
}

TEST_CASE("a stopped replica still waits for a task that uses its stack") {
  Runtime runtime({.cpus = 2});
  std::atomic<int> stage = 0;
  const auto reach = [&](int next) {
    stage = next;
    stage.notify_all();
  };
  std::atomic<bool> left_too_soon = false;
  const Future<void> replicas = runtime.replicate(Group("one", {cpu(0)}), [&](Replica& self) {
    std::ignore = runtime
                      .submit(self.device(),
                              [&] {
                                reach(1);
                                stage.wait(1);
                              })
                      .wait();
    left_too_soon = stage != 2;
  });
  stage.wait(0);
  replicas.cancel();
  CHECK_FALSE(replicas.wait_for(20ms));
  reach(2);
  check_error(replicas.wait(), Code::cancelled);
  CHECK_FALSE(left_too_soon);
}

TEST_CASE("a call that cannot reach its partner stops the replicas, so that no step is skewed") {
  Runtime runtime({.cpus = 2});
  Numbers received(1);
  const auto body = [&](Replica& self) {
    if (self.rank() == 1) return self.receive("line", received, 0).get();
    const Numbers data = numbers(0, 1);
    expect(!self.send("line", data, 7).wait().ok());
    expect(!self.send("line", data, 1).wait().ok());
  };
  check_error(runtime.replicate(runtime.devices(), body).wait(), Code::invalid_argument,
              {"replica 0", "rank 7"});
  CHECK(received == Numbers{0});
}

TEST_CASE("a number that is no value of its enum is refused") {
  Runtime runtime({.cpus = 2});
  const auto outcome = [&](DType dtype, Reduce reduce) {
    const auto body = [&](Replica& self) {
      Numbers data(1);
      self.all_reduce("sum", {data.data(), dtype, {1}}, reduce).get();
    };
    return runtime.replicate(runtime.devices(), body).wait();
  };
  check_error(outcome(DType::i64, Reduce{9}), Code::invalid_argument, {"9", "Reduce"});
  check_error(outcome(DType{77}, Reduce::sum), Code::invalid_argument, {"77", "DType"});
}

}  // namespace
}  // namespace rondo::test
