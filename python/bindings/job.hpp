// Work that blocks for long, such as loading a model. It runs on a thread of its own, so that the
// caller can run Python's signal handlers meanwhile, and can take what the work reports.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "runtime.hpp"

namespace rondo::python {

/// Makes an object of Python's later, with the GIL, from data of which it holds a copy.
using Deferred = std::function<nb::object()>;

/// To Python, an iterator of the work's reports.
class Job {
 public:
  /// Safe from any thread.
  using Report = std::function<void(Deferred)>;
  using Work = std::function<Deferred(const std::stop_token&, const Report&)>;
  using WorkOnRuntime = std::function<Deferred(Runtime&, const std::stop_token&, const Report&)>;

  explicit Job(Work work);
  /// The work's calls meet those of the jobs with the same name in the runtime's other processes.
  Job(const RuntimeHandle& runtime, std::string name, WorkOnRuntime work);
  Job(Job&&) noexcept = default;
  ~Job() { close(); }

  /// Waits for the next report. After the last it raises `StopIteration`.
  nb::object next();
  /// For after the last report. Throws the work's failure.
  [[nodiscard]] nb::object result() const;
  /// Stops the work, and waits until it has ended.
  void close() noexcept;

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Deferred> reports;
    bool has_ended = false;
    Status outcome;
    Deferred result;
    std::jthread thread;
    std::once_flag joined;
  };

  [[nodiscard]] bool is_inherited() const noexcept;

  std::unique_ptr<State> state_;
  pid_t process_;
};

}  // namespace rondo::python
