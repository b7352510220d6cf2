// The position in one lane of the schedule: which graph runs next, and when the lane is done.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>

#include "program/graph_runner.hpp"

namespace rondo {

/// One run at a time, as in GraphRunner. What it is given must outlive it.
class LaneRunner {
 public:
  using Report = std::function<void(const Progress&)>;

  /// `graphs` are all of the program's. `report` may be empty.
  LaneRunner(const Lane& lane, std::span<GraphRunner> graphs, const Report& report);

  [[nodiscard]] bool done() const noexcept { return done_; }

  Future<Outputs> start(Launch launch);
  /// Throws the error of `run`, which must be ready, or that of an `until` that cannot be met.
  void finish(const Future<Outputs>& run);

 private:
  using Clock = std::chrono::steady_clock;

  struct Member {
    GraphRunner* runner = nullptr;
    /// Its runs before this lane, and those that all the lane's rounds would add.
    std::int64_t earlier_runs = 0;
    std::int64_t planned_runs = 0;

    [[nodiscard]] std::int64_t runs() const noexcept { return runner->runs() - earlier_runs; }
  };

  [[nodiscard]] bool out_of_steps() const noexcept { return lane_.steps == members_[0].runs(); }
  [[nodiscard]] bool condition_holds(const Outputs& outputs) const;
  [[nodiscard]] Progress progress(bool epoch_ended) const;

  const Lane& lane_;
  const Report& report_;
  bool done_;
  std::vector<Member> members_;
  std::size_t turn_ = 0;
  std::int64_t round_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point latest_ = started_;
  Clock::time_point reported_ = started_;
};

}  // namespace rondo
