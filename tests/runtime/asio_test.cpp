#include "rondo/asio.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <thread>

#include "partners.hpp"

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

}  // namespace
}  // namespace rondo::test
