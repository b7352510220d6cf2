#include "futures.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <mutex>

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

// It is never freed: daemon threads wait on it during an exit, and a fork may find it locked.
DueCallbacks* due_callbacks = nullptr;

void renew_due_callbacks() { due_callbacks = std::make_unique<DueCallbacks>().release(); }

void add_done_callback(nb::pointer_and_handle<PythonFuture> self, const nb::callable& callback) {
  detail::FutureCore& future = self.p->core();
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

bool wait_interruptibly(detail::FutureCore& future, std::optional<double> seconds) {
  using Clock = std::chrono::steady_clock;
  if (future.ready()) return true;
  double left = seconds.value_or(INFINITY);
  if (std::isnan(left)) throw Error(Code::invalid_argument, "a timeout cannot be NaN");
  const Clock::time_point start = seconds ? Clock::now() : Clock::time_point();
  do {
    {
      const WithoutGil released;
      if (future.wait_for(std::min(left, seconds_between_signal_checks))) return true;
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (seconds) left = *seconds - std::chrono::duration<double>(Clock::now() - start).count();
  } while (left > 0);
  return future.ready();
}

PythonFuture::~PythonFuture() {
  if (core_ != nullptr && !core_->ready())
    core_->on_ready([owner = keep_alive(std::move(result_))] {});
}

void bind_futures(nb::module_& module) {
  using namespace nb::literals;
  using Seconds = std::optional<double>;
  renew_due_callbacks();
  pthread_atfork(nullptr, nullptr, renew_due_callbacks);
  module.def("_next_callback", [] { return nb::borrow(due_callbacks->pop().get()); });

  nb::class_<PythonFuture>(module, "Future", nb::is_generic(), nb::is_weak_referenceable())
      .def("done", [](const PythonFuture& self) { return self.core().ready(); })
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
            const Status outcome = self.core().wait();
            return outcome.ok() ? nb::none() : exception_of(outcome);
          },
          "timeout"_a = nb::none())
      .def("cancel", [](const PythonFuture& self) { self.core().cancel(); })
      .def("add_done_callback", add_done_callback, "callback"_a)
      .def("__await__", [](nb::handle self) {
        return nb::module_::import_("rondo._futures").attr("awaited")(self).attr("__await__")();
      });
}

}  // namespace rondo::python
