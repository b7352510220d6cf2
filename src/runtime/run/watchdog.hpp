// Ends the runs that would otherwise go on too long: those past their deadline, and those in a
// deadlock. It also reports those that the host's code holds up. It judges from inside the
// rendezvous, where nothing changes while it looks.
#pragma once

#include <atomic>
#include <string>

#include "actor/alarm.hpp"
#include "collective/rendezvous.hpp"
#include "runtime/run/run_table.hpp"

namespace rondo {

/// Every call is safe from any thread.
class Watchdog {
 public:
  Watchdog(Scheduler& scheduler, Rendezvous& rendezvous, RunTable& runs, const Logger& logger);

  /// For a run that is in the table, and has not started.
  void watch(Run& run);

  /// Says that a deadlock may have come about: a run has numbered its uses of keys, or a strand of
  /// an ensemble has ended. Nothing else can bring one about.
  void note_change() noexcept;

  /// A line for each of the oldest runs in flight. It must be called in the rendezvous.
  [[nodiscard]] std::string describe_runs() const;

 private:
  void watch_deadline(Run& run);
  void sweep_deadlines();
  void report_host_code();
  void on_idle();
  void look_if_changed();
  void break_deadlocks();

  Scheduler& scheduler_;
  Rendezvous& rendezvous_;
  RunTable& runs_;
  const Logger& logger_;
  Alarm stall_alarm_;
  Alarm deadline_alarm_;
  Alarm deadlock_alarm_;
  /// Since the last look.
  std::atomic<std::size_t> changes_ = 0;
};

}  // namespace rondo
