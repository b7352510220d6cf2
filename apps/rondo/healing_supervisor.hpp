// The launcher's part in a job that heals: it tells the job of each death, kills a process that the
// job has gone on without, starts replacements, and prints the result or the error.
#pragma once

#include <deque>
#include <functional>
#include <stop_token>
#include <vector>

#include "arguments.hpp"
#include "report_file.hpp"
#include "rondo/launcher.hpp"
#include "supervisor.hpp"

namespace rondo::command {

class HealingSupervisor final : public Supervisor {
 public:
  /// Starts the next child, with further variables and inherited files.
  using StartChild = std::function<void(std::vector<std::string>, const std::vector<int>&)>;

  /// What it is given must outlive it.
  HealingSupervisor(const Arguments& arguments, Children& children, StartChild start_child,
                    std::stop_token stop);

  void start_children() override;
  void note(const std::optional<Children::Ending>& ending) override;
  [[nodiscard]] int conclude() override;
  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> next_look() const override {
    return limit() ? limit() : end_of_patience_;
  }

 private:
  void start_next();
  void note_ending(const Children::Ending& ending);
  void replace();
  void dismiss_those_left_out();
  void watch_stopped_children();

  const Arguments& arguments_;
  Children& children_;
  StartChild start_child_;
  std::stop_token stop_;
  detail::JobWatch watch_;
  /// By process.
  std::deque<ReportFile> reports_;
  bool can_replace_ = true;
  /// When to kill the children that are stopped.
  std::optional<std::chrono::steady_clock::time_point> end_of_patience_;
  /// The exit status of a process which has exited by itself, and not as the job had decided.
  std::optional<int> exit_status_;
};

}  // namespace rondo::command
