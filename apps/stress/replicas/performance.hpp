// One playing of one step: by fibers, by attached threads, or by one thread that acts for all.
#pragma once

#include <deque>
#include <memory>

#include "actor/scheduler.hpp"
#include "cards.hpp"
#include "replicas/rank_call.hpp"

namespace rondo::stress {

/// What the steps of a plot share.
struct Theatre {
  const Plot& plot;
  std::vector<Group> groups;
  std::shared_ptr<Scheduler> scheduler;
  const Rig& rig;
  /// Null once it is shut down.
  std::unique_ptr<Runtime> runtime;
};

/// A performance must outlive the runtime, whose callbacks use it.
class Performance {
 public:
  Performance(Theatre& theatre, std::size_t step);

  /// Returns when every future has been waited for or dropped.
  void play();
  /// Drops every future that is left, and detaches.
  void disband();

  [[nodiscard]] const Step& step() const noexcept { return step_; }
  /// By collective and by participant.
  [[nodiscard]] const auto& rank_calls() const noexcept { return rank_calls_; }
  /// The outcome of `replicate`, if it was waited for.
  [[nodiscard]] const std::optional<Status>& outcome() const noexcept { return outcome_; }

 private:
  void play_on_fibers();
  void play_on_threads();
  /// Makes the moves of the devices that it picks.
  void act(FunctionRef<bool(int)> picks);
  void make(const Move& move);
  void start(const Move& move);
  void offend(const Move& move);
  void raise();
  void leave(int device);

  RankCall& rank_call(std::size_t collective, int device);
  /// Attaches the device, if that is still to do.
  Replica& replica(int device);
  [[nodiscard]] bool is_outsider(int device) const { return !team_.rank_of(cpu(device)); }

  Theatre& theatre_;
  const Step& step_;
  const Group& team_;
  std::deque<Answers> answers_;
  /// By device.
  std::vector<std::optional<Replica>> attached_;
  std::vector<Replica*> replicas_;
  std::deque<std::deque<RankCall>> rank_calls_;
  /// Set when the culprit's call has settled, or when it is ready for the host to stop the fibers.
  Promise<void> cue_;
  Future<void> cued_;
  std::optional<Status> outcome_;
};

}  // namespace rondo::stress
