// Futures as Boost.Asio operations. Unlike the rest of the API, it needs Boost's headers.
#pragma once

#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/execution/context.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/query.hpp>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "rondo/future.hpp"

namespace rondo {

namespace detail {

template <class T>
struct AsioSignature : std::type_identity<void(std::exception_ptr, T)> {};
template <>
struct AsioSignature<void> : std::type_identity<void(std::exception_ptr)> {};

template <class T, class Completion>
void complete_with(const Future<T>& future, Completion&& completion) {
  boost::asio::get_associated_cancellation_slot(completion).clear();
  const Status status = future.wait();
  const auto error = status.ok() ? nullptr : std::make_exception_ptr(Error(status));
  if constexpr (std::is_void_v<T>) {
    std::forward<Completion>(completion)(error);
  } else {
    std::forward<Completion>(completion)(error, error ? T() : future.get());
  }
}

/// A wait that a future's callback and the executor's context share. Whichever comes first ends it.
class AsioWait {
 public:
  virtual ~AsioWait() = default;
  /// Destroys the handler, and never calls it.
  virtual void discard() noexcept = 0;
};

template <class T, class Completion, class Work>
class AsioWaitFor final : public AsioWait {
 public:
  AsioWaitFor(Work work, Completion completion, Future<T> future)
      : parts_(new Parts{std::move(work), std::move(completion), std::move(future)}) {}

  // All of the completion is under the lock, so that a context that is ending waits until it is no
  // longer used.
  void complete() {
    const std::lock_guard lock(mutex_);
    const std::unique_ptr<Parts> parts = std::move(parts_);
    if (!parts) return;
    boost::asio::post(parts->work.get_executor(),
                      [ready = parts->future, due = std::move(parts->completion)]() mutable {
                        complete_with(ready, std::move(due));
                      });
  }

  void cancel() {
    std::unique_lock lock(mutex_);
    if (!parts_) return;
    const Future<T> future = parts_->future;
    lock.unlock();
    future.cancel();
  }

  void discard() noexcept override {
    std::unique_ptr<Parts> parts;
    const std::lock_guard lock(mutex_);
    parts.swap(parts_);
  }

 private:
  /// The future goes first, since its work may use memory that the handler owns.
  struct Parts {
    Work work;
    Completion completion;
    Future<T> future;
  };

  std::mutex mutex_;
  std::unique_ptr<Parts> parts_;
};

/// Discards a context's pending waits as that ends, as Asio does with its own operations.
class AsioWaits final : public boost::asio::execution_context::service {
 public:
  static inline boost::asio::execution_context::id id;

  explicit AsioWaits(boost::asio::execution_context& owner) : service(owner) {}
  ~AsioWaits() override { AsioWaits::shutdown(); }

  template <class Executor>
  static AsioWaits& of(const Executor& executor) {
    namespace asio = boost::asio;
    if constexpr (asio::execution::is_executor<Executor>::value) {
      asio::execution_context& owner = asio::query(executor, asio::execution::context);
      return asio::use_service<AsioWaits>(owner);
    } else {
      return asio::use_service<AsioWaits>(
          static_cast<asio::execution_context&>(executor.context()));
    }
  }

  void add(std::weak_ptr<AsioWait> wait) {
    const std::lock_guard lock(mutex_);
    // Sweeping each time that the list has doubled costs a constant for each wait.
    if (waits_.size() >= next_sweep_) {
      std::erase_if(waits_, [](const auto& each) { return each.expired(); });
      next_sweep_ = 2 * waits_.size() + 16;
    }
    waits_.push_back(std::move(wait));
  }

 private:
  void shutdown() override {
    std::unique_lock lock(mutex_);
    const std::vector<std::weak_ptr<AsioWait>> waits = std::exchange(waits_, {});
    lock.unlock();
    for (const std::weak_ptr<AsioWait>& each : waits) {
      if (const std::shared_ptr<AsioWait> wait = each.lock()) wait->discard();
    }
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<AsioWait>> waits_;
  std::size_t next_sweep_ = 0;
};

}  // namespace detail

/// Completes with an exception pointer and the value, if there is one: on the token's executor, or
/// else on `executor`, which is kept running until then. A terminal cancellation cancels the
/// future. If the executor's context ends first, it drops the future and destroys the handler.
///
///   auto outputs = co_await rondo::async_wait(executor, runtime.run(graph), use_awaitable);
template <class Executor, class T, class Token>
auto async_wait(const Executor& executor, Future<T> future, Token&& token) {
  namespace asio = boost::asio;
  const auto start = [executor](auto completion, Future<T> awaited) {
    const std::shared_ptr<detail::FutureCore> state = detail::FutureAccess::state(awaited);
    auto slot = asio::get_associated_cancellation_slot(completion);
    auto work = asio::make_work_guard(completion, executor);
    detail::AsioWaits& waits = detail::AsioWaits::of(work.get_executor());
    const auto wait =
        std::make_shared<detail::AsioWaitFor<T, decltype(completion), decltype(work)>>(
            std::move(work), std::move(completion), std::move(awaited));
    if (slot.is_connected()) {
      slot.assign([weak = std::weak_ptr(wait)](asio::cancellation_type type) {
        const auto pending = weak.lock();
        if (pending && !!(type & asio::cancellation_type::terminal)) pending->cancel();
      });
    }
    waits.add(wait);
    state->on_ready([wait] { wait->complete(); });
  };
  return asio::async_initiate<Token, typename detail::AsioSignature<T>::type>(start, token,
                                                                              std::move(future));
}

}  // namespace rondo
