// When each strand of an entry may start its next run: in its turn if it alternates with others,
// and not past the point at which all are to pause.
#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "program/schedule/pause_point.hpp"

namespace rondo {

/// A gate serves from a moment at which no run is in flight until the next. Safe from any thread.
class StrandGate {
 public:
  enum class Answer { start, wait, pause };

  /// `wake` is called once for each `wait`, when the strand should ask again. It must only queue
  /// that.
  StrandGate(std::span<const StrandPosition> from, std::vector<std::size_t> alternation,
             std::function<void(std::size_t strand)> wake);

  /// After `start`, the strand starts a run and then calls `note_started`.
  [[nodiscard]] Answer ask(std::size_t strand);
  void note_started(std::size_t strand);
  void note_done(std::size_t strand);

  /// Makes all strands wait until `pause_at`, and gives how many runs each has been let start.
  [[nodiscard]] RunCounts hold();
  void pause_at(RunCounts counts);
  /// Every answer is `pause` from now on.
  void stop();

 private:
  struct Counts {
    std::int64_t allowed = 0;
    std::int64_t started = 0;
    bool is_done = false;
    bool is_waiting = false;
  };

  [[nodiscard]] Answer answer_for(std::size_t strand) const;
  [[nodiscard]] bool has_turn(std::size_t strand) const;
  void wake_strands();

  const std::vector<std::size_t> alternation_;
  const std::function<void(std::size_t)> wake_;
  std::mutex mutex_;
  std::vector<Counts> strands_;
  std::size_t waiting_ = 0;
  bool is_held_ = false;
  bool is_stopped_ = false;
  std::optional<RunCounts> pause_point_;
};

}  // namespace rondo
