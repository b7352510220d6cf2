#include "job.hpp"

#include <unistd.h>

#include <chrono>
#include <tuple>
#include <utility>

#include "interpreter.hpp"

namespace rondo::python {

Job::Job(Work work) : state_(std::make_unique<State>()), process_(getpid()) {
  const auto run = [&state = *state_](const std::stop_token& stop, Work given) {
    const auto report = [&](Deferred made) {
      const std::lock_guard lock(state.mutex);
      state.reports.push_back(std::move(made));
      state.changed.notify_all();
    };
    try {
      state.result = std::exchange(given, nullptr)(stop, report);
    } catch (...) {
      state.outcome = caught_status();
    }
    const std::lock_guard lock(state.mutex);
    state.has_ended = true;
    state.changed.notify_all();
  };
  state_->thread = std::jthread(run, std::move(work));
}

Job::Job(const RuntimeHandle& runtime, std::string name, WorkOnRuntime work)
    : Job([held = runtime.get(), name = std::move(name), work = std::move(work)](
              const std::stop_token& stop, const Report& report) {
        if (held->processes() > 1) held->name_thread(name);
        return work(*held, stop, report);
      }) {}

bool Job::is_inherited() const noexcept { return process_ != getpid(); }

nb::object Job::next() {
  if (is_inherited())
    throw Error(Code::failed_precondition, "a forked child cannot go on with its parent's call");
  State& state = *state_;
  Deferred report;
  for (bool has_news = false; !has_news;) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const WithoutGil released;
    std::unique_lock lock(state.mutex);
    has_news = state.changed.wait_for(lock, std::chrono::milliseconds(50),
                                      [&] { return state.has_ended || !state.reports.empty(); });
    if (state.reports.empty()) continue;
    report = std::move(state.reports.front());
    state.reports.pop_front();
  }
  if (report) return report();
  throw nb::stop_iteration();
}

nb::object Job::result() const {
  if (!state_ || !state_->has_ended)
    throw Error(Code::failed_precondition, "the job has not ended");
  if (!state_->outcome.ok()) throw Error(state_->outcome);
  return state_->result();
}

void Job::close() noexcept {
  // A forked child has no such thread to join.
  if (is_inherited()) std::ignore = state_.release();
  if (!state_) return;
  const WithoutGil released;
  std::call_once(state_->joined, [&] { state_->thread = {}; });
}

void bind_job(nb::module_& module) {
  nb::class_<Job>(module, "Job", nb::is_weak_referenceable(), nb::is_generic())
      .def("__iter__", [](nb::object self) { return self; })
      .def("__next__", &Job::next)
      .def("result", &Job::result)
      .def("close", &Job::close);
}

}  // namespace rondo::python
