#include "futures.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "errors.hpp"
#include "interpreter.hpp"

namespace rondo::python {
namespace {

constexpr double seconds_between_signal_checks = 0.05;

/// The callbacks whose futures have settled, on their way from Rondo's threads to Python's.
class DueCallbacks {
 public:
  void push(Kept callback) {
    {
      const std::lock_guard lock(mutex_);
      callbacks_.push_back(std::move(callback));
    }
    has_some_.notify_one();
  }

  Kept pop() {
    const WithoutGil released;
    std::unique_lock lock(mutex_);
    has_some_.wait(lock, [&] { return !callbacks_.empty(); });
    Kept first = std::move(callbacks_.front());
    callbacks_.pop_front();
    return first;
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_some_;
  std::deque<Kept> callbacks_;
};

/// A promise that is settled when a future is, or when a slice of time ends. It needs that future,
/// so its waiter runs the same runtime's kernels.
struct WaitSlice : detail::FutureCore::Listener {
  explicit WaitSlice(AnyFuture future)
      : promise(detail::FutureAccess::promise_after<void>({std::move(future)})) {
    notify = [](Listener& self) noexcept { static_cast<WaitSlice&>(self).end(); };
  }
  void end() noexcept {
    if (!has_ended.exchange(true)) promise.set_value();
  }

  Promise<void> promise;
  std::atomic<bool> has_ended = false;
};

/// Ends slices on a thread that lives only while there are some.
class SliceClock {
 public:
  void end_soon(std::shared_ptr<WaitSlice> slice) {
    const std::lock_guard lock(mutex_);
    if (!is_running_) std::thread([this] { run(); }).detach();
    is_running_ = true;
    slices_.push_back(std::move(slice));
  }

 private:
  void run() {
    for (bool had_some = true; had_some;) {
      std::this_thread::sleep_for(std::chrono::duration<double>(seconds_between_signal_checks));
      std::unique_lock lock(mutex_);
      const std::vector<std::shared_ptr<WaitSlice>> due = std::exchange(slices_, {});
      had_some = is_running_ = !due.empty();
      lock.unlock();
      for (const std::shared_ptr<WaitSlice>& slice : due) slice->end();
    }
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<WaitSlice>> slices_;
  bool is_running_ = false;
};

// `due_callbacks` and `slice_clock` are never freed: threads use them during an exit, and a fork
// may find them locked.
DueCallbacks* due_callbacks = nullptr;
SliceClock* slice_clock = nullptr;

void renew_future_services() {
  due_callbacks = std::make_unique<DueCallbacks>().release();
  slice_clock = std::make_unique<SliceClock>().release();
}

// `wait_for` only sleeps, and a runtime counts on a waiting caller to run kernels.
bool work_for_a_slice(const AnyFuture& future) {
  const auto slice = std::make_shared<WaitSlice>(future);
  const Future<void> ended = slice->promise.future();
  slice_clock->end_soon(slice);
  if (!future->watch(*slice)) slice->end();
  const Status outcome = ended.wait();
  future->unwatch(*slice);
  if (!outcome.ok()) throw Error(outcome);
  return future->ready();
}

void add_done_callback(nb::pointer_and_handle<PythonFuture> self, const nb::callable& callback) {
  detail::FutureCore& future = *self.p->core();
  if (future.wait_for(0)) return void(callback(self.h));
  nb::module_::import_("rondo._futures").attr("expect_callback")();
  future.on_ready([call = keep(nb::make_tuple(callback, self.h))]() mutable {
    due_callbacks->push(std::move(call));
  });
}

void settle_within(const PythonFuture& self, std::optional<double> seconds) {
  if (wait_interruptibly(self.core(), seconds)) return;
  throw Error(Code::deadline_exceeded,
              fmt::format("the future has not settled in {} s; its work goes on", *seconds));
}

}  // namespace

bool wait_interruptibly(const AnyFuture& future, std::optional<double> seconds) {
  using Clock = std::chrono::steady_clock;
  if (future->ready()) return true;
  double left = seconds.value_or(INFINITY);
  if (std::isnan(left)) throw Error(Code::invalid_argument, "a timeout cannot be NaN");
  const Clock::time_point start = seconds ? Clock::now() : Clock::time_point();
  do {
    {
      const WithoutGil released;
      // A kernel could overstay a limit, and a replica's call has no kernels.
      const bool is_ready = seconds || future->borrows()
                                ? future->wait_for(std::min(left, seconds_between_signal_checks))
                                : work_for_a_slice(future);
      if (is_ready) return true;
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (seconds) left = *seconds - std::chrono::duration<double>(Clock::now() - start).count();
  } while (left > 0);
  return future->ready();
}

// NOLINTNEXTLINE(bugprone-exception-escape): without memory to keep the arrays, nothing is safe
PythonFuture::~PythonFuture() {
  if (core_ != nullptr && !core_->ready())
    core_->on_ready([owner = keep_alive(std::move(result_))] {});
}

void bind_futures(nb::module_& module) {
  using namespace nb::literals;
  using Seconds = std::optional<double>;
  renew_future_services();
  pthread_atfork(nullptr, nullptr, renew_future_services);
  module.def("_next_callback", [] { return nb::borrow(due_callbacks->pop().get()); });

  nb::class_<PythonFuture>(module, "Future", nb::is_generic(), nb::is_weak_referenceable())
      .def("done", [](const PythonFuture& self) { return self.core()->ready(); })
      .def(
          "wait",
          [](const PythonFuture& self, Seconds timeout) {
            return wait_interruptibly(self.core(), timeout);
          },
          "timeout"_a = nb::none())
      .def(
          "result",
          [](const PythonFuture& self, Seconds timeout) {
            settle_within(self, timeout);
            return self.result();
          },
          "timeout"_a = nb::none())
      .def(
          "exception",
          [](const PythonFuture& self, Seconds timeout) {
            settle_within(self, timeout);
            const Status outcome = self.core()->wait();
            return outcome.ok() ? nb::none() : exception_of(outcome);
          },
          "timeout"_a = nb::none())
      .def("cancel", [](const PythonFuture& self) { self.core()->cancel(); })
      .def("add_done_callback", add_done_callback, "callback"_a)
      .def("__await__", [](nb::handle self) {
        return nb::module_::import_("rondo._futures").attr("awaited")(self).attr("__await__")();
      });
}

}  // namespace rondo::python
