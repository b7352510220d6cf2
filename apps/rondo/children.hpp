// Starting the processes of a job, which do not outlive this one however it ends.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rondo::command {

/// For the main thread. Make it before any other thread starts, since all must block SIGCHLD.
class Children {
 public:
  struct Ending {
    std::size_t process = 0;
    /// The child's exit status, unless a signal has ended it.
    int status = 0;
    int signal = 0;

    /// As "was killed by signal 9 (Killed)".
    [[nodiscard]] std::string fate() const;
    [[nodiscard]] std::string account() const;
  };

  Children();
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  /// Kills those that are left, and waits for them.
  ~Children();

  /// Runs this program again, with this thread's signal mask. Only the first child gets standard
  /// input. Each of `variables` is `NAME=value`, and takes the place of this process's own.
  /// The child inherits the descriptors of `files`.
  void start(std::span<const char* const> words, const std::vector<std::string>& variables,
             const std::vector<int>& files = {});

  /// How many have been started.
  [[nodiscard]] std::size_t size() const noexcept { return ids_.size(); }
  [[nodiscard]] bool is_running(std::size_t process) const { return ids_[process] != 0; }
  /// Whether a signal such as SIGSTOP holds it.
  [[nodiscard]] bool is_stopped(std::size_t process) const;
  [[nodiscard]] bool are_all_gone() const;
  void kill_stopped() const;
  void send_to_all(int signal) const;
  /// Kills a child, which `wait` then never gives. Its id stays taken until this is destroyed, so a
  /// signal that is still meant to wake it reaches no other process.
  void dismiss(std::size_t process);

  /// Gives a child that has ended, or else nothing after `wake` or at `limit`.
  std::optional<Ending> wait(std::optional<std::chrono::steady_clock::time_point> limit);
  /// Safe from any thread.
  static void wake();

 private:
  std::optional<Ending> reap();

  /// By process; 0 once it has been waited for, or dismissed.
  std::vector<pid_t> ids_;
  std::vector<pid_t> dismissed_;
};

}  // namespace rondo::command
