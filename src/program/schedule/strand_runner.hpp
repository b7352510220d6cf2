// The position in one strand of the schedule: which graph runs next, and when the strand is done.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

#include "program/schedule/graph_runner.hpp"

namespace rondo {

struct StrandPosition {
  /// The strand's start.
  explicit StrandPosition(const ScheduleStrand& strand)
      : runs(strand.graphs.size()), is_done(strand.is_skipped()) {}

  /// Of each of its graphs, in this strand.
  std::vector<std::int64_t> runs;
  std::int64_t round = 0;
  std::size_t turn = 0;
  bool is_done;
  /// Whether it was ended by its `until`.
  bool is_met = false;
  BestSoFar best{};
};

/// One run at a time, as in GraphRunner. What it is given must outlive it.
class StrandRunner {
 public:
  using Report = std::function<void(const Progress&)>;

  /// `graphs` are all of the program's, and have made the runs of `from`. `report` may be empty.
  StrandRunner(const ScheduleStrand& strand, StrandPosition from, std::span<GraphRunner> graphs,
               const Report& report);

  [[nodiscard]] bool done() const noexcept { return at_.is_done; }
  [[nodiscard]] const StrandPosition& position() const noexcept { return at_; }

  Future<Outputs> start(StartRun launch);
  /// For the graph whose run is in flight.
  void prefetch() noexcept { members_[at_.turn].runner->prefetch(); }
  /// Throws the error of `run`, which must be ready, or that of an `until` that cannot be met.
  void finish(const Future<Outputs>& run);
  /// The graph of the strand's monitor that the last `finish` has made due, or null. The variables
  /// fit the position only once that has run.
  [[nodiscard]] const Graph* take_due_copy() noexcept { return std::exchange(due_copy_, nullptr); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Member {
    GraphRunner* runner = nullptr;
    /// The member's runs in all the strand's rounds.
    std::int64_t planned_runs = 0;
  };

  [[nodiscard]] bool out_of_steps() const noexcept { return strand_.steps == at_.runs[0]; }
  [[nodiscard]] bool condition_holds(const Outputs& outputs) const;
  [[nodiscard]] Progress progress(std::int64_t round, bool epoch_ended) const;
  void end_round(const Future<Outputs>& run);
  void judge_round(const Monitor& monitor);
  [[nodiscard]] BestEpoch best_epoch(const Monitor& monitor) const;

  const ScheduleStrand& strand_;
  std::span<GraphRunner> graphs_;
  const Report& report_;
  StrandPosition at_;
  std::vector<Member> members_;
  const Graph* due_copy_ = nullptr;
  /// The steps that were made before `started_`.
  std::int64_t resumed_steps_ = at_.runs[0];
  Clock::time_point started_ = Clock::now();
  Clock::time_point latest_ = started_;
  Clock::time_point reported_ = started_;
};

}  // namespace rondo
