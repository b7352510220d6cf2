// A run's use of variables. A run that takes its turn joins the line at each copy when its
// partition starts. It leaves all the lines of a variable together, once its last op on every copy
// has fired. It leaves those that it writes only when it knows what became of all its writes, in
// every process, so the next run never sees some of them without being told. A failed run touches
// no variable, so it does not wait for its turn, and leaves from wherever it stands.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "graph/rehearsal.hpp"
#include "runtime/device/run_state.hpp"

namespace rondo {

class Turns {
 public:
  struct Updates {
    std::ptrdiff_t made = 0;
    std::ptrdiff_t members = 0;
  };

  explicit Turns(Run& run);

  // The calls below are for before the run opens.

  /// Says whether the run takes its turn at every variable. If it `is_sure_to_end`, whatever later
  /// runs do, it keeps a variable that is updated in slices until all its own jobs have ended. The
  /// next such update then finds no reader, for whose sake it would have to copy the whole.
  void plan(bool is_ordered, bool is_sure_to_end) noexcept;
  void take_turn_at(Index variable_use) noexcept { variables_[variable_use].takes_turn = true; }
  /// Later runs count on these writes, so the variable is spoilt if one is missed.
  void rely_on_writes_to(Index variable_use) noexcept {
    variables_[variable_use].is_relied_on = true;
  }
  /// The run is held until it has left each.
  [[nodiscard]] std::size_t lines_to_join() const noexcept;

  /// In the device's actor: gives whether the run may use that copy at once.
  [[nodiscard]] bool claim(Index copy_use) noexcept;
  /// For a run that has failed.
  void end_waits() noexcept;

  /// Calls `kernel` with the values of the job's variables, which nobody else uses meanwhile.
  void use_variables(const Job& job, bool is_gated,
                     FunctionRef<void(std::span<Tensor* const>)> kernel);
  /// If it `is_gated`, only `conclude_gated` says whether its work ran, and undoes the job if not.
  void note_job_ended(Index index, bool took_effect, bool is_gated) noexcept;
  void conclude_gated(Index index, bool took_effect) noexcept;
  void note_jobs_ended() noexcept;
  /// After the last write, and the verdict if there is a vote, it judges the writes.
  void count_write() noexcept;
  [[nodiscard]] std::ptrdiff_t writes_made(const Stretch& jobs) const noexcept;
  /// For a run that has failed. `count` is called for each node that writes, variable by variable.
  void weigh_writes(const Status& cause, FunctionRef<Updates(const Stretch&)> count) noexcept;

  /// The variables at which it waits for the runs before it.
  [[nodiscard]] decltype(RehearsedRun::turns) variables() const;
  /// Adds a line for each variable that the run is waiting for, up to `most` in all.
  void describe_waits(std::vector<std::string>& lines, std::size_t most) const;
  /// What a failed run did to variables, to be added to its message.
  [[nodiscard]] std::string describe_changes() const;

 private:
  struct CopyClaim : Claim {
    Turns* owner = nullptr;
  };
  struct VariableState {
    /// Counts the copies on which its last op has fired, the judgement of the run's writes, and the
    /// end of all the jobs if it `is_kept_to_end`.
    std::atomic<std::size_t> ended_uses = 0;
    bool takes_turn = false;
    bool is_kept_to_end = false;
    bool is_relied_on = false;
    bool changed = false;
    bool uneven = false;
    Status damage;
  };
  /// What a gated job found in a copy. Without a value, unless `was_empty`, it wrote in place.
  struct Undo {
    Tensor value;
    bool was_empty = false;
    Status damage;
  };

  /// In the device's actor: lets the first op on that copy go, if it is held back.
  void stop_waiting(Index copy_use) noexcept;
  /// After the last, the run passes on its turn at the variable.
  void count_use(Index variable_use) noexcept;
  /// An output that is a view of a part would make the next update copy the whole.
  void copy_viewed_parts(const CopyUse& use) noexcept;
  void spoil_copies(Index variable_use) noexcept;
  static void pass_turn(Task& message) noexcept;

  Run& run_;
  std::vector<CopyClaim> claims_;
  std::vector<VariableState> variables_;
  /// By partition.
  std::vector<RunTask> stops_;
  /// By job, in a plan with variables: whether its kernel ran to the end.
  std::vector<std::uint8_t> took_effect_;
  /// By place in `Plan::state_ops`, in a plan with error words.
  std::vector<Undo> undos_;
  std::atomic<Index> ended_writes_ = 0;
  /// Whether the run failed with some of its writes made and others not.
  bool is_torn_ = false;
};

}  // namespace rondo
