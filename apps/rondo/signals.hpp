// Turning Ctrl-C, SIGTERM and the warnings of schedulers into a request to stop, and SIGQUIT into a
// question.
#pragma once

#include <csignal>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>

namespace rondo::command {

/// The first signal to stop is a request, and a second Ctrl-C or SIGTERM ends the process. Make it
/// before any other thread starts, since those must inherit its signal mask.
class Signals {
 public:
  /// A terminal's signal has reached this process's children too.
  using Answer = std::function<void(bool is_from_terminal)>;
  struct StopAnswering {
    void operator()(Signals* signals) const { signals->set_answer({}); }
  };

  Signals();
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals();

  /// The signal by which a launcher passes a request to stop on. It never counts as a second one,
  /// since a terminal or a scheduler may have signalled the launcher's children too.
  [[nodiscard]] static int stop_request() noexcept { return SIGRTMIN; }

  [[nodiscard]] std::stop_token token() const noexcept { return source_.get_token(); }

  /// Each SIGQUIT calls `answer`, on a thread of its own, for as long as the result lives.
  [[nodiscard]] std::unique_ptr<Signals, StopAnswering> on_quit(Answer answer);

 private:
  void set_answer(Answer answer);
  int wait_for_stop();
  void listen(const std::stop_token& closing);

  const sigset_t handled_;
  std::stop_source source_;
  std::mutex answer_mutex_;
  Answer answer_;
  std::jthread listener_;
};

/// Reading a mapped file past its end raises SIGBUS, as when another program has cut weights short
/// during a run. From this call on, that ends the process with status 1 and the file's name.
void report_truncated_files();

}  // namespace rondo::command
