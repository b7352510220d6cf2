// How a device executes a run's segments on one thread. It keeps those that it makes ready on its
// own device and runs them in a loop, and turns to the pool only where another thread would gain.
#pragma once

#include "runtime/device/run_state.hpp"

namespace rondo {

class Recorder;

class Executor {
 public:
  explicit Executor(Run& run) noexcept;

  /// Counts one of the segment's dependencies as ended, and gives whether that was the last.
  [[nodiscard]] static bool satisfy(SegmentState& state) noexcept;

  /// Runs a list of ready segments, and those that follow from them. After it the run may be gone.
  void drive(Task& list) noexcept;
  /// Runs every segment of a run that cannot pause, and counts nothing.
  void run_all() noexcept;

 private:
  [[nodiscard]] Index index_of(const Task& state) const noexcept;
  void add_ready(Task& state) noexcept;
  [[nodiscard]] Index take_ready() noexcept;
  void share_costly() noexcept;
  void share_cheap() noexcept;
  void give_away(Task& list) noexcept;

  /// `advance` and `complete` give false if the segment has paused, and the run may be gone.
  [[nodiscard]] bool advance(Index segment) noexcept;
  [[nodiscard]] bool complete(Index index, SegmentState& state) noexcept;
  /// `attempt` and `attempt_and_record` give whether the job succeeded.
  bool attempt(Index index, const Job& job, SegmentState& state) noexcept;
  bool attempt_and_record(Index index, const Job& job, SegmentState& state) noexcept;
  /// After this call the run may be gone, unless a segment is ready.
  void conclude(const Segment& segment) noexcept;

  Run& run_;
  const Plan& plan_;
  const Binding& binding_;
  Recorder* recorder_;
  /// Ready segments. The cheap go first, so that a collective starts as soon as its input is there.
  Task* cheap_ = nullptr;
  Task* costly_ = nullptr;
  float unshared_nanoseconds_ = 0;
};

}  // namespace rondo
