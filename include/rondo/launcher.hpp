// What the `rondo` command needs to start processes of its own, and to keep their job going.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "rondo/export.h"
#include "rondo/program.hpp"

namespace rondo::detail {

/// The variable that says that a launcher has started this process among others, as `NAME=value`.
RONDO_API std::optional<std::string> launcher_sign();

/// Whether hardly a thread but the caller is running on the machine.
RONDO_API bool has_machine_to_itself();

/// For one of the processes, before it starts its `threads`: keeps it to its own cores and node.
/// A later call shares out the same cores afresh.
RONDO_API void take_own_cores(std::size_t process, std::size_t processes, std::size_t threads);

/// The launcher's side of a job that heals. A process's *id* is its number at the job's start, or
/// for a replacement the next that is free. One thread at a time may use it.
class RONDO_API JobWatch {
 public:
  struct Ending {
    Status status;
    /// If not, a failure is a refusal.
    bool has_started = false;
  };

  explicit JobWatch(std::size_t processes);
  JobWatch(const JobWatch&) = delete;
  JobWatch& operator=(const JobWatch&) = delete;
  ~JobWatch();

  /// What each child must inherit, for `LaunchedChild::store`.
  [[nodiscard]] int store() const noexcept;
  /// Gives the id for a replacement. Call it before `note_gone`, so that the job can wait for it.
  [[nodiscard]] std::size_t add_replacement();
  /// `how` is as in "was killed".
  void note_gone(std::size_t id, const std::string& how);
  /// Does nothing if the job has ended already.
  void end(const Ending& ending);

  /// The job's ending, if the children have decided one by now.
  [[nodiscard]] std::optional<Ending> ending();
  /// The members of the job's last runtime, as the children have decided by now.
  [[nodiscard]] std::vector<std::size_t> members();
  /// Whether the job has gone on without that process, and that has not withdrawn.
  [[nodiscard]] bool is_left_out(std::size_t id);
  /// Whether a replacement has said that it cannot join, and so is about to exit.
  [[nodiscard]] bool has_withdrawn(std::size_t id) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct LaunchedChild {
  /// An open descriptor, which the job takes over.
  int store = -1;
  std::size_t id = 0;
  /// Called when the launcher should look at its `JobWatch`.
  std::function<void()> wake_launcher{};
};

struct HealingOptions {
  /// With fewer, the job ends.
  std::size_t min_processes = 1;
  /// Whether the launcher of a `child` may start replacements.
  bool has_replacements = false;
  /// The options that a process which joins must share with the job, as it may come to write its
  /// files.
  std::string shared_options{};
  /// Whether to join the running job that the environment names, as a replacement.
  bool joins = false;
  std::optional<LaunchedChild> child{};
  std::chrono::duration<double> peer_timeout = std::chrono::seconds(60);
  /// Hears of each loss and each newcomer, in one process.
  std::function<void(const std::string&)> report{};
  /// Ends the wait of a replacement.
  std::stop_token stop{};
};

/// One process's side of a job that runs a program, and goes on when other processes are lost. It
/// can heal if its processes meet through a store. Use it on one thread.
class RONDO_API HealingJob {
 public:
  explicit HealingJob(HealingOptions options);
  HealingJob(const HealingJob&) = delete;
  HealingJob& operator=(const HealingJob&) = delete;
  ~HealingJob();

  /// For a replacement: calls `load`, reads that program's data, and waits until it is let in or
  /// the job has ended. For any other process it only calls `load`, and gives what that has thrown.
  [[nodiscard]] Status get_ready(const std::function<Program()>& load);

  /// Calls `attempt`, and calls it again in all the processes that are left each time that it
  /// throws for a loss. Throws what the job, or this process's part in it, has ended with.
  void run(const std::function<void()>& attempt);
  /// For an attempt: ends its last runtime, and starts another among the job's present processes.
  Runtime& start(RuntimeOptions options);
  /// For an attempt: as `Program::run` in the runtime that `start` gave, but from where the earlier
  /// attempts have got.
  [[nodiscard]] Future<ProgramResult> run_program(const Program& program,
                                                  ProgramRunOptions options);

  /// `process` and `processes` are as the next runtime will have them, for a `LaunchedChild`.
  [[nodiscard]] std::size_t process() const;
  [[nodiscard]] std::size_t processes() const;
  /// After `run` or `get_ready` has thrown: whether it is for this process to tell the user.
  [[nodiscard]] bool must_tell() const noexcept;
  /// Whether the program has started, so that a failure is no refusal.
  [[nodiscard]] bool has_started() const noexcept;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace rondo::detail
