#include "rondo/future.hpp"

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "core/spin_lock.hpp"
#include "core/waiter.hpp"

namespace rondo {
namespace {

using Listener = detail::FutureCore::Listener;

thread_local bool waits_refused = false;

// Takes the place of the list of listeners once a future has settled.
Listener* settled() noexcept {
  static Listener marker;
  return &marker;
}

}  // namespace

NoWaiting::NoWaiting() noexcept : outer_(std::exchange(waits_refused, true)) {}

NoWaiting::~NoWaiting() { waits_refused = outer_; }

void park_until_ready(detail::FutureCore& future) {
  const auto spin_until = std::chrono::steady_clock::now() + std::chrono::microseconds(20);
  while (!future.ready() && std::chrono::steady_clock::now() < spin_until) relax_processor();

  struct Sleeper : Listener {
    std::mutex mutex;
    std::condition_variable woken;
    bool done = false;
  } sleeper;
  sleeper.notify = [](Listener& listener) noexcept {
    auto& self = static_cast<Sleeper&>(listener);
    // Notified under the lock, so that the sleeper cannot leave and destroy these first.
    const std::lock_guard lock(self.mutex);
    self.done = true;
    self.woken.notify_one();
  };
  if (!future.listen(sleeper)) return;
  std::unique_lock lock(sleeper.mutex);
  sleeper.woken.wait(lock, [&] { return sleeper.done; });
}

namespace detail {

// Each acquire below pairs with the exchange in settle, which publishes the status and the value.
// The release in listen pairs with that exchange too, and publishes the listener.
bool FutureCore::ready() const noexcept {
  return listeners_.load(std::memory_order_acquire) == settled();
}

bool FutureCore::listen(Listener& listener) noexcept {
  listener.next = listeners_.load(std::memory_order_acquire);
  while (listener.next != settled()) {
    if (listeners_.compare_exchange_weak(listener.next, &listener, std::memory_order_acq_rel)) {
      return true;
    }
  }
  return false;
}

void FutureCore::settle(Status status) noexcept {
  status_ = std::move(status);
  Listener* newest = listeners_.exchange(settled(), std::memory_order_acq_rel);
  Listener* oldest = nullptr;
  while (newest != nullptr) oldest = std::exchange(newest, std::exchange(newest->next, oldest));
  while (oldest != nullptr) {
    Listener& listener = *std::exchange(oldest, oldest->next);
    listener.notify(listener);
  }
}

void FutureCore::on_ready(std::function<void()> callback) {
  struct Callback : Listener {
    std::function<void()> call;
  };
  auto owned = std::make_unique<Callback>();
  owned->call = std::move(callback);
  owned->notify = [](Listener& listener) noexcept {
    const std::unique_ptr<Callback> self(static_cast<Callback*>(&listener));
    const NoWaiting no_waiting;
    self->call();
  };
  Listener& listener = *owned.release();
  if (!listen(listener)) listener.notify(listener);
}

Status FutureCore::wait() {
  if (ready()) return status_;
  if (waits_refused) {
    return {Code::failed_precondition,
            "a kernel or a callback may not wait for a future; use Future::on_ready"};
  }
  if (waiter_) {
    waiter_->wait(*this);
  } else {
    park_until_ready(*this);
  }
  // The load in ready orders this read, however the waiter learnt of the end.
  return ready() ? status_ : Status(Code::internal, "a wait ended before its future was ready");
}

void FutureCore::cancel() const {
  if (cancel_ && !ready()) cancel_();
}

void refuse_ok_error() {
  throw Error(Code::invalid_argument, "set_error needs a status that is not ok");
}

void refuse_settled_promise() {
  throw Error(Code::failed_precondition, "the promise is settled already");
}

}  // namespace detail
}  // namespace rondo
