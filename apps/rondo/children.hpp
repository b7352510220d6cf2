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
    /// Its exit status, unless a signal has ended it.
    int status = 0;
    int signal = 0;
  };

  Children();
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  /// Kills those that are left, and waits for them.
  ~Children();

  /// Runs this program again, with this thread's signal mask. Only the first child gets standard
  /// input. Each of `variables` is `NAME=value`, and takes the place of this process's own.
  void start(std::span<const char* const> words, const std::vector<std::string>& variables);

  [[nodiscard]] bool are_all_gone() const;
  void send_to_all(int signal) const;

  /// Gives a child that has ended, or else nothing after `wake` or at `limit`.
  std::optional<Ending> wait(std::optional<std::chrono::steady_clock::time_point> limit);
  /// Safe from any thread.
  static void wake();

 private:
  std::optional<Ending> reap();

  /// By process; 0 once it has been waited for.
  std::vector<pid_t> ids_;
};

}  // namespace rondo::command
