#include "rondo/future.hpp"

#include <atomic>
#include <thread>
#include <vector>

#include "support/catch.hpp"

namespace rondo {
namespace {

using test::check_error;
using test::status_of;

TEST_CASE("a future gives its value, or throws its error") {
  Promise<int> good;
  Promise<int> bad;
  const Future<int> value = good.future();
  const Future<int> error = bad.future();
  CHECK_FALSE(value.ready());
  good.set_value(7);
  bad.set_error({Code::unavailable, "gone"});
  CHECK(value.get() == 7);
  check_error(error.wait(), Code::unavailable, {"gone"});
  check_error(status_of([&] { return error.get(); }), Code::unavailable, {"gone"});
  check_error(status_of([&] { good.set_value(8); }), Code::failed_precondition);
}

TEST_CASE("a dropped promise is an error") {
  const Future<void> future = Promise<void>().future();
  check_error(future.wait(), Code::cancelled, {"dropped"});
}

TEST_CASE("callbacks run in the order given, and may not wait") {
  Promise<void> promise;
  const Promise<void> never;
  const Future<void> future = promise.future();
  std::vector<int> order;
  Status waited;
  future.on_ready([&] { order.push_back(1); });
  future.on_ready([&] { order.push_back(2); });
  future.on_ready([&] { waited = never.future().wait(); });
  promise.set_value();
  future.on_ready([&] { order.push_back(3); });
  CHECK(order == std::vector{1, 2, 3});
  check_error(waited, Code::failed_precondition, {"Future::then"});
}

TEST_CASE("a cancel reaches the producer only until the future settles") {
  int cancels = 0;
  Promise<void> promise([&] { ++cancels; });
  const Future<void> future = promise.future();
  future.cancel();
  promise.set_value();
  future.cancel();
  CHECK(cancels == 1);
}

TEST_CASE("no waiter or callback is lost in a race with the promise") {
  constexpr int rounds = 20'000;
  std::vector<Promise<int>> promises(rounds);
  std::vector<Future<int>> futures;
  futures.reserve(rounds);
  for (const auto& promise : promises) futures.push_back(promise.future());
  std::atomic<int> called = 0;
  std::atomic<int> reached = 0;
  std::thread producer([&] {
    for (int round = 0; round < rounds; ++round) {
      while (reached < round) std::this_thread::yield();
      promises[round].set_value(round);
    }
  });
  int right = 0;
  for (int round = 0; round < rounds; ++round) {
    reached = round;
    futures[round].on_ready([&] { ++called; });
    if (futures[round].get() == round) ++right;
  }
  producer.join();
  CHECK(right == rounds);
  CHECK(called == rounds);
}

}  // namespace
}  // namespace rondo
