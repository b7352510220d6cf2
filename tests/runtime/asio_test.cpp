#include "rondo/asio.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <optional>
#include <thread>

#include "partners.hpp"
#include "rondo/replica.hpp"

namespace rondo::test {
namespace {

namespace asio = boost::asio;

asio::awaitable<void> use_results(asio::io_context& context, Runtime& runtime, int& value,
                                  Status& failure) {
  const Future<int> good = runtime.submit(cpu(0), [] { return 7; });
  value = co_await async_wait(context.get_executor(), good, asio::use_awaitable);
  const Future<void> bad = runtime.submit(cpu(0), [] { throw Error(Code::unavailable, "gone"); });
  try {
    co_await async_wait(context.get_executor(), bad, asio::use_awaitable);
  } catch (const Error& error) {
    failure = error.status();
  }
}

TEST_CASE("an Asio coroutine gets a future's value, or its error") {
  Runtime runtime({.cpus = 1});
  asio::io_context context;
  int value = 0;
  Status failure;
  asio::co_spawn(context, use_results(context, runtime, value, failure), asio::detached);
  context.run();
  CHECK(value == 7);
  check_error(failure, Code::unavailable, {"gone"});
}

TEST_CASE("a wait keeps the host's executor running, completes on it, and can be cancelled") {
  Runtime runtime({.cpus = 2});
  asio::io_context context;
  asio::cancellation_signal signal;
  Status outcome;
  std::thread::id completed_on;
  async_wait(context.get_executor(), runtime.run(receiver(runtime.devices())),
             asio::bind_cancellation_slot(
                 signal.slot(), [&](const std::exception_ptr& error, const Outputs&) {
                   completed_on = std::this_thread::get_id();
                   if (error) outcome = status_of([&] { std::rethrow_exception(error); });
                 }));
  context.poll();
  CHECK_FALSE(context.stopped());
  signal.emit(asio::cancellation_type::terminal);
  context.run();
  CHECK(completed_on == std::this_thread::get_id());
  check_error(outcome, Code::cancelled);
}

TEST_CASE("a context that ends first destroys its handlers, and the future settles without it") {
  Promise<int> promise;
  const auto token = std::make_shared<int>(0);
  const auto handler = [token](const std::exception_ptr&, int value) { *token = value; };
  auto context = std::make_unique<asio::io_context>();
  async_wait(context->get_executor(), promise.future(), handler);
  async_wait(context->get_executor(), promise.future(),
             asio::bind_executor(asio::make_strand(*context), handler));
  context.reset();
  CHECK(token.use_count() == 2);
  promise.set_value(3);
  CHECK(*token == 0);
}

asio::awaitable<void> sum_in_frame(asio::io_context& context, Replica& self) {
  std::vector<float> data(4);
  co_await async_wait(context.get_executor(), self.all_reduce("sum", data), asio::use_awaitable);
}

TEST_CASE("a context that ends first recalls a call on the memory of its coroutine") {
  Runtime runtime({.cpus = 2});
  Replica self = runtime.attach(runtime.devices(), 0);
  {
    asio::io_context context;
    asio::co_spawn(context, sum_in_frame(context, self), asio::detached);
    context.poll();
  }
  std::vector<float> data(4);
  check_error(runtime.attach(runtime.devices(), 1).all_reduce("sum", data).wait(), Code::cancelled);
}

TEST_CASE("a context may end while its future is settling") {
  const auto token = std::make_shared<int>();
  for (int round = 0; round < 300; ++round) {
    Promise<void> promise;
    auto context = std::make_unique<asio::io_context>();
    async_wait(context->get_executor(), promise.future(), [token](const std::exception_ptr&) {});
    const std::jthread producer([&] { promise.set_value(); });
    for (int pause = 0; pause < round % 30; ++pause) std::this_thread::yield();
    context.reset();
    REQUIRE(token.use_count() == 1);
  }
}

}  // namespace
}  // namespace rondo::test
