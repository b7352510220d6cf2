// A value that will be ready later, or the error that took its place.
#pragma once

#include <chrono>
#include <coroutine>
#include <source_location>

#include "rondo/future_core.hpp"

namespace rondo {

template <class T>
class Future;
template <class T>
class Promise;

namespace detail {

struct FutureAccess {
  template <class T>
  static const std::shared_ptr<FutureState<T>>& state(const Future<T>& future) {
    return future.state();
  }

  template <class T>
  static Future<T> future(std::shared_ptr<FutureState<T>> state) {
    return Future<T>(std::move(state));
  }

  template <class T>
  static Promise<T> promise_after(FutureCores needs) {
    Promise<T> promise(std::make_shared<FutureState<T>>());
    FutureCore::need(promise.state_, std::move(needs));
    return promise;
  }

  /// For a link, whose listener is called early if it has given up.
  template <class T>
  static decltype(auto) result(const Future<T>& future) {
    if (!future.ready()) refuse_abandoned_wait();
    if (const Status& status = future.state_->outcome(); !status.ok()) throw Error(status);
    if constexpr (!std::is_void_v<T>) return std::as_const(*future.state_->value);
  }

  template <class T, class Make>
  static void settle_with(Promise<T>& promise, Make&& make) noexcept;
};

template <class T>
struct Unwrapped : std::type_identity<T> {};
template <class T>
struct Unwrapped<Future<T>> : std::type_identity<T> {};

struct CoroutineLink {
  std::shared_ptr<FutureCore> link;
  /// The coroutine's `Trigger::site`, until it first suspends.
  std::uint64_t site = 0;
};
template <class T>
struct CoroutinePromise;

}  // namespace detail

/// Copies share one result. Every call is safe from any thread.
///
/// Dropping a future does not stop the work behind it, unless that work uses the caller's memory,
/// as a replica's collective does and any coroutine may. Dropping the last copy of such a future,
/// or of a chain or a join that has come to wait for one, cancels it and waits until it has
/// stopped. Of the futures that it waits for, those that are held elsewhere go on, and the rest
/// stop with it. Those that were made while a coroutine was under way always stop with that
/// coroutine.
///
/// A failure other than `cancelled` that nobody reads with `wait`, `get` or `co_await`, here or in
/// a future that it was passed on to, is logged as a warning.
template <class T>
class [[nodiscard]] Future {
 public:
  Future(const Future& other) noexcept : Future(other.state_) {}
  Future(Future&&) noexcept = default;
  Future& operator=(Future other) noexcept {
    state_.swap(other.state_);
    return *this;
  }
  ~Future() {
    if (state_) state_->drop_copy();
  }

  [[nodiscard]] bool ready() const { return state()->ready(); }

  /// Waits, and gives the outcome without throwing. A replica parks only its fiber. Any other
  /// thread runs kernels meanwhile, if the pool has room for it. Inside a kernel, a task or a
  /// callback, and in a forked child, a wait for what is not ready is `failed_precondition`.
  [[nodiscard]] Status wait() const { return state()->wait(); }

  /// Gives whether the future became ready in time; the work goes on either way. It throws where
  /// `wait` is refused.
  [[nodiscard]] bool wait_for(std::chrono::duration<double> limit) const {
    return state()->wait_for(limit.count());
  }

  /// Waits, and gives the value or throws the Error. A temporary future gives a copy.
  decltype(auto) get() const& {
    if (Status status = wait(); !status.ok()) throw Error(std::move(status));
    if constexpr (!std::is_void_v<T>) return std::as_const(*state_->value);
  }
  T get() const&& { return get(); }

  /// Calls `callback` on the thread that settles the future, or here if that is done already.
  /// It must not throw or block.
  void on_ready(std::function<void()> callback) const { state()->on_ready(std::move(callback)); }

  /// The future of `next(value)`, which is called as a callback is. An error skips it, what it
  /// throws becomes an error, and a future that it gives is waited for.
  template <class Next>
  auto then(Next next) const& {
    return Future(*this).then(std::move(next));
  }
  template <class Next>
  auto then(Next next) && {
    const std::shared_ptr<detail::FutureCore> needed = state();
    auto call = [source = std::move(*this), next = std::move(next)]() mutable {
      if constexpr (std::is_void_v<T>) {
        detail::FutureAccess::result(source);
        return next();
      } else {
        return next(detail::FutureAccess::result(source));
      }
    };
    using Call = decltype(call);
    using Result = typename detail::Unwrapped<decltype(call())>::type;
    auto link = std::make_shared<std::pair<Promise<Result>, Call>>(
        detail::FutureAccess::promise_after<Result>({needed}), std::move(call));
    Future<Result> future = link->first.future();
    // A link lets go of its futures before it settles, so that the caller's copies are the last.
    const auto run = [link] {
      detail::FutureAccess::settle_with(link->first,
                                        [&] { return Call(std::move(link->second))(); });
    };
    needed->on_ready(run, detail::FutureAccess::state(future).get());
    return future;
  }

  /// Asks the work to stop. The future settles when it has: as `cancelled`, unless the work ended
  /// first. A future from `then`, `when_all` or a coroutine asks those that it waits for, now or
  /// later.
  void cancel() const { state()->cancel(); }

  /// A coroutine goes on as a callback does, so it may `co_await` again but not block.
  auto operator co_await() const noexcept { return Awaiter{{}, *this}; }
  /// A coroutine may return a Future. It starts at once, and runs for as long as that is kept.
  using promise_type = detail::CoroutinePromise<T>;

 private:
  friend struct detail::FutureAccess;
  explicit Future(std::shared_ptr<detail::FutureState<T>> state) noexcept
      : state_(std::move(state)) {
    if (state_) state_->add_copy();
  }

  const std::shared_ptr<detail::FutureState<T>>& state() const {
    if (!state_) detail::refuse_moved_future();
    return state_;
  }

  struct Awaiter : detail::FutureCore::Listener {
    Future future;
    std::coroutine_handle<> coroutine{};

    // Only a callback takes on a trigger, so that it is the same however soon the future is ready.
    [[nodiscard]] bool await_ready() const {
      return future.ready() && !detail::has_other_processes();
    }
    template <class Frame>
    void await_suspend(std::coroutine_handle<Frame> suspended,
                       std::source_location place = std::source_location::current()) {
      trigger = detail::trigger_from_here(place.function_name(), place.line());
      if constexpr (std::is_base_of_v<detail::CoroutineLink, Frame>) {
        if (auto& first = suspended.promise().site; first != 0)
          trigger.site = std::exchange(first, 0);
        link = suspended.promise().link.get();
        detail::FutureCore::need(suspended.promise().link, {future.state()});
      }
      coroutine = suspended;
      notify = [](Listener& listener) noexcept {
        auto& self = static_cast<Awaiter&>(listener);
        const detail::FutureCore::Producing producing(self.link);
        self.coroutine.resume();
      };
      if (!future.state()->listen(*this)) detail::FutureCore::notify(this);
    }
    T await_resume() const { return detail::FutureAccess::result(future); }
  };

  std::shared_ptr<detail::FutureState<T>> state_;
};

/// The right to settle a future, once. Dropping it unused settles the future with an error.
/// One thread at a time may use it.
template <class T>
class Promise {
 public:
  /// `cancel` is called, on the caller's thread, for each `Future::cancel` before it settles.
  /// The promise must then be settled soon: a future that is being dropped may wait for it.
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

/// Settles when all the futures have: with their values in order, if they have any, or else with
/// the error of the first in the list that failed.
template <class T>
auto when_all(std::vector<Future<T>> futures) {
  using Result = std::conditional_t<std::is_void_v<T>, void, std::vector<T>>;
  struct Join {
    Promise<Result> promise;
    std::vector<Future<T>> futures;
    std::atomic<std::size_t> unended;

    // The join lets go of the futures before it settles, so that the caller's copies are the last.
    Result gather() {
      const std::vector<Future<T>> ended = std::move(futures);
      if constexpr (std::is_void_v<T>) {
        for (const Future<T>& future : ended) detail::FutureAccess::result(future);
      } else {
        Result values;
        for (const Future<T>& future : ended)
          values.push_back(detail::FutureAccess::result(future));
        return values;
      }
    }
  };
  detail::FutureCores needs;
  for (const Future<T>& future : futures) needs.push_back(detail::FutureAccess::state(future));
  // The one more is for this call.
  const std::size_t parts = futures.size() + 1;
  const std::shared_ptr<Join> join(new Join{
      detail::FutureAccess::promise_after<Result>(std::move(needs)), std::move(futures), parts});
  Future<Result> all = join->promise.future();
  const std::function<void()> count = [join] {
    if (--join->unended == 0)
      detail::FutureAccess::settle_with(join->promise, [&] { return join->gather(); });
  };
  for (const Future<T>& future : join->futures)
    detail::FutureAccess::state(future)->on_ready(count, detail::FutureAccess::state(all).get());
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
    const FutureCore::Producing producing(promise.state_.get());
    if constexpr (std::is_same_v<decltype(make()), Future<T>>) {
      Future<T> inner = make();
      const std::shared_ptr<FutureCore> needed = inner.state();
      FutureCore::need(promise.state_, {needed});
      const auto outer = std::make_shared<Promise<T>>(std::move(promise));
      needed->on_ready(
          [inner = std::move(inner), outer]() mutable {
            settle_with(*outer, [&]() -> T { return result(Future<T>(std::move(inner))); });
          },
          outer->state_.get());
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

/// A coroutine settles the future only once the frame is gone, which may hold futures that borrow.
template <class T>
struct CoroutineBase : CoroutineLink {
  struct Ending : std::suspend_always {
    void await_suspend(std::coroutine_handle<CoroutinePromise<T>> frame) const noexcept {
      const std::shared_ptr<FutureCore> future = std::move(frame.promise().link);
      Status status = std::move(frame.promise().outcome);
      const FutureCore::Producing producing(future.get());
      frame.destroy();
      future->settle(std::move(status));
    }
  };

  explicit CoroutineBase(const std::source_location& place)
      : CoroutineLink{std::make_shared<FutureState<T>>(),
                      coroutine_site(place.function_name(), place.line())} {
    link->mark_coroutine();
  }
  CoroutineBase(const CoroutineBase&) = delete;
  CoroutineBase& operator=(const CoroutineBase&) = delete;
  ~CoroutineBase() {
    if (link) link->settle({Code::cancelled, "the coroutine was destroyed"});
  }

  Future<T> get_return_object() const {
    return FutureAccess::future(std::static_pointer_cast<FutureState<T>>(link));
  }
  std::suspend_never initial_suspend() const noexcept { return {}; }
  Ending final_suspend() const noexcept { return {}; }
  void unhandled_exception() { outcome = caught_status(); }

  Status outcome;
};

template <class T>
struct CoroutinePromise : CoroutineBase<T> {
  explicit CoroutinePromise(std::source_location place = std::source_location::current())
      : CoroutineBase<T>(place) {}
  void return_value(T value) {
    static_cast<FutureState<T>&>(*this->link).value.emplace(std::move(value));
  }
};
template <>
struct CoroutinePromise<void> : CoroutineBase<void> {
  explicit CoroutinePromise(std::source_location place = std::source_location::current())
      : CoroutineBase<void>(place) {}
  void return_void() const noexcept {}
};

}  // namespace detail
}  // namespace rondo
