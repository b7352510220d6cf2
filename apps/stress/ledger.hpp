// What the host has done and what it has seen: its runs, who meets whom in them, and how each
// ended. The evaluator and the checks know a trial only through this.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "rondo/runtime.hpp"
#include "scenario.hpp"

namespace rondo::stress {

/// The participants of an instance of a send.
inline constexpr std::size_t sending_participant = 0;
inline constexpr std::size_t receiving_participant = 1;

/// One member of one node in one run. Cells, instances and runs are named by their place in the
/// ledger.
struct Cell {
  const Operation* node = nullptr;
  std::size_t run = 0;
  std::size_t rank = 0;
  int device = 0;
  /// The cells that it reads, and then the others of its run that it waits for.
  std::vector<std::size_t> needs;
  std::size_t instance = 0;
  /// For a send: the instance that is its capacity behind, if there is one.
  std::optional<std::size_t> behind;
  /// For a state op: the op before it on the same copy, in any run.
  std::optional<std::size_t> previous;
  /// The cells of earlier runs that it waits for, such as those whose turn at a variable is first.
  std::vector<std::size_t> ahead;
};

struct LedgerInstance {
  /// A participant is missing until the run that acts as it is submitted.
  std::vector<std::optional<std::size_t>> cells;
  bool was_reset = false;

  [[nodiscard]] bool is_full() const noexcept;
};

struct Outcome {
  Status status;
  Outputs outputs;
  bool was_past_deadline = false;
};

struct RunEntry {
  Action submission;
  std::size_t first_cell = 0;
  std::size_t end_cell = 0;
  /// What the host did while the run may have been pending.
  bool was_cancelled = false;
  bool was_squeezed = false;
  bool was_shut_down = false;
  std::optional<Outcome> outcome;

  [[nodiscard]] bool has_failed() const noexcept { return outcome && !outcome->status.ok(); }
};

class Ledger {
 public:
  /// The scenario must outlive it.
  explicit Ledger(const Scenario& scenario);

  /// Numbers the run's uses of keys, and puts it in line at its variables. It starts only when
  /// the run that it `follows` has ended.
  RunEntry& submit(const Action& submission, std::optional<std::size_t> follows = {});
  void reset(const Action& reset);

  [[nodiscard]] const Scenario& scenario() const noexcept { return *scenario_; }
  [[nodiscard]] std::span<RunEntry> runs() noexcept { return runs_; }
  [[nodiscard]] std::span<const RunEntry> runs() const noexcept { return runs_; }
  [[nodiscard]] std::span<const Cell> cells() const noexcept { return cells_; }
  [[nodiscard]] std::span<const LedgerInstance> instances() const noexcept { return instances_; }

  /// Whether the cell is a trap that fails its run, if the run gets that far.
  [[nodiscard]] bool springs(const Cell& cell) const noexcept {
    return cell.node->op == Op::trap && cell.node->failing_step == runs_[cell.run].submission.step;
  }
  /// The instances that a member has yet to be submitted for.
  [[nodiscard]] std::size_t open_instances() const noexcept;
  [[nodiscard]] bool all_settled() const noexcept;
  /// As `run 3 (graph0 at step 1)`.
  [[nodiscard]] std::string name_of(std::size_t run) const;

 private:
  /// The uses of a key since it was last reset.
  struct Uses {
    std::vector<std::size_t> instances;
    std::vector<std::size_t> by_participant;
  };

  void link(Cell& cell) const;
  void participant(Cell& cell);
  void queue_at_variable(Cell& cell) const;
  std::size_t add_instance(std::size_t participants);

  const Scenario* scenario_;
  std::vector<RunEntry> runs_;
  std::vector<Cell> cells_;
  std::vector<LedgerInstance> instances_;
  std::vector<Uses> uses_;
  /// By id: the first cell of each node of the run that is being submitted.
  std::vector<std::size_t> first_cells_;
  /// By variable: the cells that use it.
  std::vector<std::vector<std::size_t>> users_;
};

}  // namespace rondo::stress
