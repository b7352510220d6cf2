// A run's dealings with the rendezvous. Its uses of keys are all numbered as it starts, so who
// meets whom never depends on the order in which nodes become ready.
#pragma once

#include <string>
#include <vector>

#include "collective/member.hpp"
#include "graph/rehearsal.hpp"
#include "runtime/device/run_state.hpp"

namespace rondo {

class Exchanges {
 public:
  explicit Exchanges(Run& run);

  void open() noexcept;
  void start() noexcept;
  /// For a run that has failed.
  void end_waits() noexcept;

  /// Gives whether the instance is over already. If not, the job's segment goes back to its device
  /// when it has ended. Either way, the segment then takes the results.
  [[nodiscard]] bool join(const Job& job) noexcept;
  void take_results(const Job& job) noexcept;

  // The calls below are for code that is running in the rendezvous.

  /// False if the run has failed, or its uses of keys have no numbers yet.
  [[nodiscard]] bool may_wait() const noexcept;
  /// For a run that `may_wait`.
  [[nodiscard]] std::vector<InstanceName> instances() const;
  /// Adds a line for each instance that the run is waiting for, up to `most` in all.
  void describe_waits(std::vector<std::string>& lines, std::size_t most) const;

 private:
  struct RunMember : Member {
    Run* owner = nullptr;
    Index job = 0;
    /// For a private instance: how often it has come, up to the time when it looks for a board.
    std::uint8_t arrivals = 0;
    std::shared_ptr<Board> board;
    Backoff backoff;
  };

  [[nodiscard]] bool has_keys() const noexcept;
  /// Has `Handle` called in the rendezvous, if the run has anything to do with that.
  template <void (Exchanges::*Handle)() noexcept>
  void post(RunTask& message) noexcept;
  void enrol() noexcept;
  void abandon() noexcept;
  [[nodiscard]] bool try_standing(RunMember& member) noexcept;
  void keep_send_buffer_from_host(RunMember& member) noexcept;
  void mark_input_ready(RunMember& member) noexcept;
  void check_planned_type(const RunMember& member) const;
  void take_send_buffer(RunMember& member);

  Run& run_;
  std::vector<RunMember> members_;
  RunTask enrolment_;
  RunTask abandonment_;
  /// While the run is open, only the rendezvous touches it.
  bool is_enrolled_ = false;
};

}  // namespace rondo
