// A value that will be ready later, or the error that took its place.
#pragma once

#include <chrono>
#include <coroutine>

#include "rondo/future_core.hpp"

namespace rondo {

template <class T>
class Future;
template <class T>
class Promise;

namespace detail {

struct FutureAccess {
  template <class T>
  static const std::shared_ptr<FutureState<T>>& state(const Future<T>& future) noexcept {
    return future.state_;
  }

  /// The futures over borrowed memory share an owner of their own, which recalls the work.
  template <class T>
  static Future<T> future(std::shared_ptr<FutureState<T>> state) {
    if (!state->borrows()) return Future<T>(std::move(state));
    return Future<T>({state.get(), [state](FutureState<T>* last) { last->recall(); }});
  }

  template <class T>
  static Promise<T> promise_after(FutureCores needs) {
    return Promise<T>(std::make_shared<FutureState<T>>(std::move(needs)));
  }

  template <class T, class Make>
  static void settle_with(Promise<T>& promise, Make&& make) noexcept;
};

template <class T>
struct Unwrapped : std::type_identity<T> {};
template <class T>
struct Unwrapped<Future<T>> : std::type_identity<T> {};

template <class T>
struct CoroutinePromise;

}  // namespace detail

/// Copies share one result. Every call is safe from any thread.
///
/// Dropping a future does not stop the work behind it, unless that work uses the caller's memory,
/// as a replica's collective does. Dropping the last copy of such a future, or of one that was made
/// from it, cancels the work and waits until it has stopped.
template <class T>
class [[nodiscard]] Future {
 public:
  [[nodiscard]] bool ready() const noexcept { return state_->ready(); }

  /// Waits, and gives the outcome without throwing. A replica parks only its fiber. Any other
  /// thread runs kernels meanwhile, if the pool has room for it. Inside a kernel, a task or a
  /// callback, and in a forked child, a wait for what is not ready is `failed_precondition`.
  [[nodiscard]] Status wait() const { return state_->wait(); }

  /// Gives whether the future became ready in time; the work goes on either way. It throws where
  /// `wait` is refused.
  [[nodiscard]] bool wait_for(std::chrono::duration<double> limit) const {
    return state_->wait_for(limit.count());
  }

  /// Waits, and gives the value or throws the Error. A temporary future gives a copy.
  decltype(auto) get() const& {
    if (Status status = wait(); !status.ok()) throw Error(std::move(status));
    if constexpr (!std::is_void_v<T>) return std::as_const(*state_->value);
  }
  T get() const&& { return get(); }

  /// Calls `callback` on the thread that settles the future, or here if that is done already.
  /// It must not throw or block.
  void on_ready(std::function<void()> callback) const { state_->on_ready(std::move(callback)); }

  /// The future of `next(value)`, which is called as a callback is. An error skips it, what it
  /// throws becomes an error, and a future that it gives is waited for.
  template <class Next>
  auto then(Next next) const {
    auto call = [source = *this, next = std::move(next)]() mutable {
      if constexpr (std::is_void_v<T>) {
        source.get();
        return next();
      } else {
        return next(source.get());
      }
    };
    using Result = typename detail::Unwrapped<decltype(call())>::type;
    auto link = std::make_shared<std::pair<Promise<Result>, decltype(call)>>(
        detail::FutureAccess::promise_after<Result>({state_}), std::move(call));
    Future<Result> future = link->first.future();
    on_ready([link] { detail::FutureAccess::settle_with(link->first, link->second); });
    return future;
  }

  /// Asks the work to stop. The future settles when it has: as `cancelled`, unless the work ended
  /// first. One from `then` or `when_all` asks the futures that it waits for.
  void cancel() const { state_->cancel(); }

  /// A coroutine goes on as a callback does, so it may `co_await` again but not block.
  auto operator co_await() const noexcept { return Awaiter{{}, *this, {}}; }
  /// A coroutine may return a Future. It starts at once.
  using promise_type = detail::CoroutinePromise<T>;

 private:
  friend struct detail::FutureAccess;
  explicit Future(std::shared_ptr<detail::FutureState<T>> state) : state_(std::move(state)) {}

  struct Awaiter : detail::FutureCore::Listener {
    Future future;
    std::coroutine_handle<> coroutine;

    [[nodiscard]] bool await_ready() const noexcept { return future.ready(); }
    bool await_suspend(std::coroutine_handle<> suspended) noexcept {
      coroutine = suspended;
      notify = [](Listener& self) noexcept { static_cast<Awaiter&>(self).coroutine.resume(); };
      return future.state_->listen(*this);
    }
    T await_resume() const { return future.get(); }
  };

  std::shared_ptr<detail::FutureState<T>> state_;
};

/// The right to settle a future, once. Dropping it unused settles the future with an error.
/// One thread at a time may use it.
template <class T>
class Promise {
 public:
  /// `cancel` is called, on the caller's thread, for each `Future::cancel` before it settles.
  explicit Promise(std::function<void()> cancel = {}, std::shared_ptr<detail::Waiter> waiter = {})
      : state_(std::make_shared<detail::FutureState<T>>(std::move(waiter), std::move(cancel))) {}
  Promise(Promise&&) noexcept = default;
  Promise& operator=(Promise other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Promise() {
    if (state_)
      std::exchange(state_, nullptr)
          ->settle({Code::cancelled, "the promise was dropped before it was settled"});
  }

  Future<T> future() const { return detail::FutureAccess::future(unsettled()); }

  template <class... Arguments>
  void set_value(Arguments&&... arguments) {
    unsettled()->value.emplace(std::forward<Arguments>(arguments)...);
    std::exchange(state_, nullptr)->settle({});
  }

  void set_error(Status status) {
    if (status.ok()) detail::refuse_ok_error();
    unsettled();
    std::exchange(state_, nullptr)->settle(std::move(status));
  }

 private:
  friend struct detail::FutureAccess;
  explicit Promise(std::shared_ptr<detail::FutureState<T>> state) : state_(std::move(state)) {}

  const std::shared_ptr<detail::FutureState<T>>& unsettled() const {
    if (!state_) detail::refuse_settled_promise();
    return state_;
  }

  std::shared_ptr<detail::FutureState<T>> state_;
};

/// Settles when all of them have: with their values in order, if they have any, or else with the
/// error of the first in the list that failed.
template <class T>
auto when_all(std::vector<Future<T>> futures) {
  using Result = std::conditional_t<std::is_void_v<T>, void, std::vector<T>>;
  struct Join {
    Promise<Result> promise;
    std::vector<Future<T>> futures;
    std::atomic<std::size_t> ended = 0;

    Result gather() const {
      if constexpr (std::is_void_v<T>) {
        for (const Future<T>& future : futures) future.get();
      } else {
        Result values;
        for (const Future<T>& future : futures) values.push_back(future.get());
        return values;
      }
    }
  };
  detail::FutureCores needs;
  for (const Future<T>& future : futures) needs.push_back(detail::FutureAccess::state(future));
  const std::shared_ptr<Join> join(
      new Join{detail::FutureAccess::promise_after<Result>(std::move(needs)), std::move(futures)});
  Future<Result> all = join->promise.future();
  const std::function<void()> count = [join] {
    if (join->ended++ == join->futures.size())
      detail::FutureAccess::settle_with(join->promise, [&] { return join->gather(); });
  };
  for (const Future<T>& future : join->futures) future.on_ready(count);
  count();
  return all;
}

template <class T, class... Others>
auto when_all(Future<T> first, Others... others) {
  return when_all(std::vector<Future<T>>{std::move(first), std::move(others)...});
}

template <class T, class Make>
void detail::FutureAccess::settle_with(Promise<T>& promise, Make&& make) noexcept {
  Status failure;
  try {
    if constexpr (std::is_same_v<decltype(make()), Future<T>>) {
      const Future<T> inner = make();
      promise.state_->need(inner.state_);
      inner.on_ready([inner, outer = std::make_shared<Promise<T>>(std::move(promise))] {
        settle_with(*outer, [&]() -> T { return inner.get(); });
      });
    } else if constexpr (std::is_void_v<T>) {
      make();
      promise.set_value();
    } else {
      promise.set_value(make());
    }
    return;
  } catch (...) {
    failure = caught_status();
  }
  if (promise.state_) promise.set_error(std::move(failure));
}

namespace detail {

template <class T>
struct CoroutineBase {
  Promise<T> promise;

  Future<T> get_return_object() const { return promise.future(); }
  std::suspend_never initial_suspend() const noexcept { return {}; }
  std::suspend_never final_suspend() const noexcept { return {}; }
  void unhandled_exception() { promise.set_error(caught_status()); }
};

template <class T>
struct CoroutinePromise : CoroutineBase<T> {
  CoroutinePromise() {}  // NOLINT(modernize-use-equals-default): it must not be an aggregate
  void return_value(T value) { this->promise.set_value(std::move(value)); }
};
template <>
struct CoroutinePromise<void> : CoroutineBase<void> {
  CoroutinePromise() {}  // NOLINT(modernize-use-equals-default)
  void return_void() { promise.set_value(); }
};

}  // namespace detail
}  // namespace rondo
