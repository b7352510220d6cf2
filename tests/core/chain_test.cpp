#include <string>
#include <thread>

#include "rondo/future.hpp"
#include "support/catch.hpp"

namespace rondo {
namespace {

using namespace std::chrono_literals;
using test::check_error;
using test::status_of;

TEST_CASE("then passes a value on, waits for a future that it gives, and is skipped by an error") {
  Promise<int> first;
  Promise<std::string> inner;
  int seen = 0;
  const Future<std::string> text =
      first.future().then([](int x) { return x + 1; }).then([&](int x) {
        seen = x;
        return inner.future();
      });
  const Future<void> failed =
      text.then([](const std::string& each) { throw Error(Code::not_found, each); }).then([&] {
        seen = -1;
      });
  first.set_value(1);
  CHECK_FALSE(text.ready());
  inner.set_value("late");
  CHECK(text.get() == "late");
  check_error(failed.wait(), Code::not_found, {"late"});
  CHECK(seen == 2);
}

TEST_CASE("when_all waits for all, and gives their values in order or the first's error") {
  std::vector<Promise<int>> promises(4);
  const auto good = when_all(promises[1].future(), promises[0].future());
  const auto bad = when_all(promises[2].future(), promises[3].future());
  promises[0].set_value(10);
  promises[1].set_value(11);
  promises[3].set_error({Code::unavailable, "second"});
  CHECK_FALSE(bad.ready());
  promises[2].set_error({Code::not_found, "first"});
  CHECK(good.get() == std::vector{11, 10});
  check_error(bad.wait(), Code::not_found);
  CHECK(when_all(std::vector<Future<void>>()).ready());
}

TEST_CASE("a cancel reaches what a chain waits for, now or later") {
  std::string cancels;
  Promise<void> first([&] { cancels += "first "; });
  const Promise<void> second([&] { cancels += "second "; });
  const Future<void> chain = when_all(first.future().then([&] { return second.future(); }));
  chain.cancel();
  first.set_value();
  CHECK(cancels == "first second ");
}

TEST_CASE("a wait with a limit gives up, and the work goes on") {
  Promise<int> promise;
  const Future<int> future = promise.future();
  CHECK_FALSE(future.wait_for(0s));
  CHECK_FALSE(future.wait_for(1ms));
  const std::jthread producer([&] { promise.set_value(3); });
  CHECK(future.wait_for(std::chrono::duration<double>::max()));
  CHECK(future.get() == 3);
}

Future<int> sum_of(std::vector<Future<int>> terms) {
  int sum = 0;
  for (const Future<int>& term : terms) sum += co_await term;
  co_return sum;
}

TEST_CASE("a coroutine awaits futures, and gives one") {
  std::vector<Promise<int>> promises(3);
  const Future<int> good = sum_of({promises[0].future(), promises[1].future()});
  const Future<int> bad = sum_of({promises[2].future()});
  promises[1].set_value(2);
  CHECK_FALSE(good.ready());
  promises[0].set_value(40);
  promises[2].set_error({Code::unavailable, "gone"});
  CHECK(good.get() == 42);
  check_error(status_of([&] { return bad.get(); }), Code::unavailable, {"gone"});
}

void check_chain_ends(int length) {
  std::optional<Promise<int>> first(std::in_place);
  Future<int> last = first->future();
  for (int step = 0; step < length; ++step) last = last.then([](int x) { return x + 1; });
  last.cancel();
  SECTION("settled") {
    first->set_value(0);
    CHECK(last.get() == length);
  }
  SECTION("dropped") {
    first.reset();
    check_error(last.wait(), Code::cancelled, {"dropped"});
  }
}

TEST_CASE("a long chain of futures ends without deep recursion") { check_chain_ends(200'000); }

TEST_CASE("a cancel reaches what a coroutine awaits, now or later") {
  std::string cancels;
  Promise<int> first([&] { cancels += "first "; });
  Promise<int> second([&] { cancels += "second "; });
  const Future<int> sum = sum_of({first.future(), second.future()});
  sum.cancel();
  first.set_value(1);
  CHECK(cancels == "first second ");
  second.set_error({Code::cancelled, "as asked"});
  check_error(sum.wait(), Code::cancelled, {"as asked"});
}

TEST_CASE("a future that has been moved from says so") {
  std::vector futures{Promise<int>().future()};
  const Future<int> taken = std::move(futures[0]);
  check_error(status_of([&] { return futures[0].get(); }), Code::failed_precondition, {"moved"});
}

}  // namespace
}  // namespace rondo
