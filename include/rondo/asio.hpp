// Futures as Boost.Asio operations. Unlike the rest of the API, it needs Boost's headers.
#pragma once

#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include "rondo/future.hpp"

namespace rondo {

namespace detail {

template <class T>
struct AsioSignature : std::type_identity<void(std::exception_ptr, T)> {};
template <>
struct AsioSignature<void> : std::type_identity<void(std::exception_ptr)> {};

template <class T, class Completion>
void complete_with(const Future<T>& future, Completion completion) {
  boost::asio::get_associated_cancellation_slot(completion).clear();
  const Status status = future.wait();
  const auto error = status.ok() ? nullptr : std::make_exception_ptr(Error(status));
  if constexpr (std::is_void_v<T>) {
    std::move(completion)(error);
  } else {
    std::move(completion)(error, error ? T() : future.get());
  }
}

}  // namespace detail

/// Completes with an exception pointer and the value, if there is one: on the token's executor, or
/// else on `executor`, which is kept running until then. A terminal cancellation cancels the
/// future.
///
///   auto outputs = co_await rondo::async_wait(executor, runtime.run(graph), use_awaitable);
template <class Executor, class T, class Token>
auto async_wait(const Executor& executor, Future<T> future, Token&& token) {
  namespace asio = boost::asio;
  const auto start = [executor](auto completion, const Future<T>& awaited) {
    if (auto slot = asio::get_associated_cancellation_slot(completion); slot.is_connected()) {
      slot.assign([awaited](asio::cancellation_type type) {
        if (!!(type & asio::cancellation_type::terminal)) awaited.cancel();
      });
    }
    auto work = asio::make_work_guard(completion, executor);
    const auto waiting = std::make_shared<std::pair<decltype(work), decltype(completion)>>(
        std::move(work), std::move(completion));
    awaited.on_ready([waiting, awaited] {
      asio::post(waiting->first.get_executor(),
                 [awaited, due = std::move(waiting->second)]() mutable {
                   detail::complete_with(awaited, std::move(due));
                 });
      // Not before: the host may destroy a context that has run out of work, while `post` uses it.
      waiting->first.reset();
    });
  };
  return asio::async_initiate<Token, typename detail::AsioSignature<T>::type>(start, token,
                                                                              std::move(future));
}

}  // namespace rondo
