// The part of a future that does not depend on its value's type. Nothing here is for users.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "rondo/export.h"
#include "rondo/function_ref.hpp"
#include "rondo/status.hpp"

namespace rondo::detail {

class Waiter;
class FutureCore;
using FutureCores = std::vector<std::shared_ptr<FutureCore>>;

/// What tells one callback's calls from another's across processes, where they run in any order.
struct Trigger {
  /// The latest run that spans all processes among the futures that led to it, or 0.
  std::uint64_t run = 0;
  /// Of the host's thread and code that began its chain, and of how often they had done so before.
  std::uint64_t site = 0;
};

/// Whether this process has had a runtime that spans others. Triggers matter only then.
RONDO_API bool has_other_processes() noexcept;
/// The trigger of a callback or a task that the running code makes now, from that source. `code`
/// must last for as long as the thread uses it.
RONDO_API Trigger trigger_from_here(const char* code, std::uint32_t line = 0) noexcept;
/// The site of a coroutine that the running code starts now.
RONDO_API std::uint64_t coroutine_site(const char* code, std::uint32_t line) noexcept;

class RONDO_API FutureCore {
 public:
  /// Called once, after the future has settled. It must stay alive until then.
  struct Listener {
    void (*notify)(Listener&) noexcept = nullptr;
    Listener* next = nullptr;
    /// The link that this listener is to settle, if any. The listener is called early if that link
    /// gives up.
    const FutureCore* link = nullptr;
    Trigger trigger{};
  };

  FutureCore(std::shared_ptr<Waiter> waiter, std::function<void()> cancel) noexcept
      : waiter_(std::move(waiter)), cancel_(std::move(cancel)) {
    if (cancel_) epoch_ = current_epoch();
  }
  /// For a link: a future that settles only after those that it needs, and passes a cancel on.
  FutureCore() noexcept : is_link_(true), epoch_(current_epoch()) {}

  /// While a `Producing` lives, the code that is running is what the future waits for.
  class RONDO_API Producing {
   public:
    explicit Producing(const FutureCore* future) noexcept;
    Producing(const Producing&) = delete;
    Producing& operator=(const Producing&) = delete;
    ~Producing();

   private:
    friend class FutureCore;
    const FutureCore* future_;
    const Producing* outer_;
  };

  /// The acquire pairs with the release in `publish`, after the status and the value are written.
  [[nodiscard]] bool ready() const noexcept { return ready_.load(std::memory_order_acquire); }
  /// Waits and reads the outcome: a failure that it gives is not logged as unread.
  [[nodiscard]] Status wait();
  /// Waits, and reads nothing. Gives only why the wait was refused or broken off.
  [[nodiscard]] Status wait_until_ready();
  /// The outcome of a future that is ready, for a link that may pass it on.
  [[nodiscard]] const Status& outcome() const noexcept;
  [[nodiscard]] bool wait_for(double seconds);
  void cancel();
  /// Cancels, and makes each link give up on the sources that take no cancel.
  void abandon();

  /// A listener may run the host's code. A watcher only wakes a waiter, and may be taken back.
  /// Both give false, and are never called, if the future has settled already.
  [[nodiscard]] bool listen(Listener& listener) noexcept;
  [[nodiscard]] bool watch(Listener& watcher) noexcept;
  void unwatch(Listener& watcher) noexcept;
  /// `line` tells apart the callbacks of one type.
  void on_ready(std::function<void()> callback, const FutureCore* link = nullptr,
                std::uint32_t line = 0);

  /// Settles the future, wakes its watchers, and gives the listeners that are still to be called.
  [[nodiscard]] Listener* publish(Status status) noexcept;
  /// Calls the listeners in a loop, however many more futures they settle.
  static void notify(Listener* listeners) noexcept;
  void settle(Status status) noexcept { notify(publish(std::move(status))); }
  /// Settles, with no lock, a future that nobody else knows of yet.
  void settle_unshared(Status status) noexcept {
    if (!status.ok()) return settle(std::move(status));
    ready_.store(true, std::memory_order_relaxed);
  }

  /// Gives the future's listeners `run` as their `Trigger::run`. Only the holder of its promise may
  /// call this.
  void follow_run(std::uint64_t run) noexcept {
    if (run != 0) after_run_ = run;
  }

  /// From now on `link` waits for `others`. Only the holder of its promise may call this.
  static void need(const std::shared_ptr<FutureCore>& link, FutureCores others);
  /// The futures that `futures` wait for in the end: those that wait for no other, or for none that
  /// is still pending. They may be among the ones given.
  static FutureCores sources_of(FutureCores futures);
  /// A pointer that owns nothing, for a caller that keeps the future alive.
  [[nodiscard]] std::shared_ptr<FutureCore> unowned() noexcept {
    return {std::shared_ptr<void>(), this};
  }
  /// For a source: whether it settles soon after a cancel.
  [[nodiscard]] bool heeds_cancel() const noexcept { return cancel_ || is_link_ || ready(); }

  /// Says that the work uses the caller's memory, and so does that of every link that needs it.
  void mark_borrowing() noexcept;
  /// Says that this link is a coroutine that starts now. It borrows, and so may all that it makes.
  void mark_coroutine() noexcept;
  [[nodiscard]] bool borrows() const noexcept { return borrows_; }

  /// `add_copy` and `drop_copy` count the copies of Future, for as long as the future is pending.
  void add_copy() noexcept {
    if (!ready()) ++copies_;
  }
  void drop_copy() noexcept {
    if (!ready() && --copies_ == 0 && borrows()) recall();
  }

 private:
  /// Bits. A link that gives up stops waiting for all that will not end soon.
  enum Wish : std::uint8_t { to_cancel = 1, to_give_up = 2 };

  /// The number of coroutines that have started, which tells the futures made after one.
  static std::uint64_t current_epoch() noexcept;
  static FutureCores walk(FutureCores unvisited, std::uint8_t wishes);
  void pass_on(std::uint8_t wishes);
  /// Stops the work, and waits even where a wait is refused.
  void recall() noexcept;
  /// Cancels the work for which only this future is kept, and stops waiting for the futures that
  /// are held elsewhere too. Gives those.
  FutureCores give_up();
  [[nodiscard]] bool is_given_up_by(const Listener& listener) const noexcept;
  void call_those_that_gave_up() noexcept;
  [[nodiscard]] Waiter* waiter() noexcept;
  [[nodiscard]] bool is_produced_here() const noexcept;
  void wait_for_stop() noexcept;
  void wait_regardless() noexcept;

  std::atomic<bool> ready_ = false;
  std::atomic<bool> borrows_ = false;
  bool is_link_ = false;
  /// Guards from `wishes_`, which may be read without it, to `waiter_`.
  mutable std::atomic<bool> locked_ = false;
  std::atomic<std::uint32_t> copies_ = 0;
  std::uint64_t epoch_ = 0;
  std::atomic<std::uint8_t> wishes_ = 0;
  /// Futures of this epoch or later may use a coroutine's frame, so giving up never spares them.
  std::uint64_t owns_from_ = UINT64_MAX;
  Listener* listeners_ = nullptr;
  Listener* watchers_ = nullptr;
  FutureCores needs_;
  /// The links that need this one, and have yet to hear that it borrows.
  FutureCores followers_;
  /// Set once. A link takes that of the first future which it needs and which has one.
  std::shared_ptr<Waiter> waiter_;

  Status status_;
  std::uint64_t after_run_ = 0;
  /// The last future to let go of it logs the failure, if nobody has read that.
  std::shared_ptr<void> failure_watch_;
  std::function<void()> cancel_;
};

template <class T>
struct FutureState : FutureCore {
  using FutureCore::FutureCore;
  std::optional<std::conditional_t<std::is_void_v<T>, std::monostate, T>> value;
};

[[noreturn]] RONDO_API void refuse_ok_error();
[[noreturn]] RONDO_API void refuse_settled_promise();
[[noreturn]] RONDO_API void refuse_moved_future();
[[noreturn]] RONDO_API void refuse_abandoned_wait();

}  // namespace rondo::detail
