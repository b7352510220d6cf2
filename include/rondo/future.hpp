// A value that will be ready later, or the error that took its place.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "rondo/status.hpp"

namespace rondo {
namespace detail {

class Waiter;

/// The part of a future that does not depend on its value's type.
class FutureCore {
 public:
  /// Called once, after the future has settled. It must stay alive until then.
  struct Listener {
    void (*notify)(Listener&) noexcept = nullptr;
    Listener* next = nullptr;
  };

  FutureCore(std::shared_ptr<Waiter> waiter, std::function<void()> cancel) noexcept
      : waiter_(std::move(waiter)), cancel_(std::move(cancel)) {}

  [[nodiscard]] bool ready() const noexcept;
  /// False if the future has settled already, in which case `listener` is not called.
  [[nodiscard]] bool listen(Listener& listener) noexcept;
  void on_ready(std::function<void()> callback);
  [[nodiscard]] Status wait();
  void cancel() const;
  void settle(Status status) noexcept;

 private:
  std::atomic<Listener*> listeners_ = nullptr;
  Status status_;
  std::shared_ptr<Waiter> waiter_;
  std::function<void()> cancel_;
};

template <class T>
struct FutureState : FutureCore {
  using FutureCore::FutureCore;
  std::optional<std::conditional_t<std::is_void_v<T>, std::monostate, T>> value;
};

[[noreturn]] void refuse_ok_error();
[[noreturn]] void refuse_settled_promise();

}  // namespace detail

template <class T>
class Promise;

/// Copies share one result. Every call is safe from any thread. Dropping a future does not stop
/// the work behind it.
template <class T>
class [[nodiscard]] Future {
 public:
  [[nodiscard]] bool ready() const noexcept { return state_->ready(); }

  /// Waits, and gives the outcome without throwing. The calling thread runs kernels meanwhile, if
  /// the pool has room for it. Inside a kernel or a callback, a wait for what is not ready would
  /// hold up the pool, and gives `failed_precondition` at once.
  [[nodiscard]] Status wait() const { return state_->wait(); }

  /// Waits, and gives the value or throws the Error. A temporary future gives a copy.
  decltype(auto) get() const& {
    if (Status status = wait(); !status.ok()) throw Error(std::move(status));
    if constexpr (!std::is_void_v<T>) return std::as_const(*state_->value);
  }
  T get() const&& { return get(); }

  /// Calls `callback` on the thread that settles the future, or here if that is done already.
  /// It must not throw or block.
  void on_ready(std::function<void()> callback) const { state_->on_ready(std::move(callback)); }

  /// Asks the work to stop. The future settles when it has: as `cancelled`, unless the work ended
  /// first.
  void cancel() const { state_->cancel(); }

 private:
  friend class Promise<T>;
  explicit Future(std::shared_ptr<detail::FutureState<T>> state) : state_(std::move(state)) {}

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

  Future<T> future() const { return Future<T>(unsettled()); }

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
  const std::shared_ptr<detail::FutureState<T>>& unsettled() const {
    if (!state_) detail::refuse_settled_promise();
    return state_;
  }

  std::shared_ptr<detail::FutureState<T>> state_;
};

}  // namespace rondo
