// How the processes of a run come to one end. Each votes when its own jobs have all fired: with its
// stamp, and its failure or the outputs that the others want. A failure is also reported at once,
// which ends the others' waits.
#pragma once

#include <atomic>
#include <vector>

#include "cluster/assembly.hpp"
#include "cluster/wire.hpp"
#include "rondo/runtime.hpp"
#include "runtime/device/run_state.hpp"

namespace rondo {

/// For a run with a vote. Until that is decided, only the rendezvous touches the topic and votes.
class RunVote final : private RunTask, private Voter {
 public:
  explicit RunVote(Run& its_run) noexcept : RunTask{{}, &its_run} {}

  void open() noexcept;
  /// `join` and `report_failure` run in the rendezvous.
  void join() noexcept;
  void report_failure() noexcept;
  /// The process votes once it has joined, and the run's jobs have ended.
  void count_ready() noexcept;

  // `verdict`, `is_mismatched` and `read_outputs` are for after the decision.
  [[nodiscard]] const Status& verdict() const noexcept { return verdict_; }
  /// Whether the processes turned out not to have made the same call.
  [[nodiscard]] bool is_mismatched() const noexcept { return is_mismatched_; }
  void read_outputs(Outputs& outputs) const;
  /// Has the run's turns weigh the writes that were made in all the processes.
  void weigh_writes() noexcept;

 private:
  void on_trouble(Topic& topic) noexcept override;
  void on_decided(Topic& topic) noexcept override;
  [[nodiscard]] std::optional<HostCall> host_call() const override;
  /// The first difference among the stamps of the votes, or ok.
  [[nodiscard]] Status compare_stamps() const;
  void write_outputs(WireWriter& writer) const;
  void write_updates(WireWriter& writer) const;

  std::atomic<int> unready_ = 0;
  Vote own_vote_;
  Topic* topic_ = nullptr;
  Votes votes_;
  Status verdict_;
  bool is_mismatched_ = false;
};

}  // namespace rondo
