// The moving of data for an instance whose members are all there and agree. Each rank goes through
// its steps as a task; one that must wait for a peer leaves its thread, and the peer restarts it.
// In the host's memory, the tasks of a ring or a tree each take a slice instead, and none waits.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "collective/arrangement.hpp"
#include "collective/local_access.hpp"
#include "collective/member.hpp"
#include "collective/sliced_steps.hpp"
#include "core/recycler.hpp"
#include "core/spin_lock.hpp"

namespace rondo {

class Exchange : private Task {
 public:
  /// At its end it gives itself to `home`.
  Exchange(Scheduler& scheduler, Recycler<Exchange>& home) noexcept
      : scheduler_(scheduler), home_(home) {}

  /// Takes the members, in rank order, gives them their outputs and chooses the algorithm. If it
  /// throws, nothing has been written, and the members are still the caller's to end.
  void prepare(std::span<Member* const> members, const CollectiveTuning& tuning);

  /// Runs, and then ends every member. `here` is the rank whose data this thread has in its cache.
  static void start(std::unique_ptr<Exchange> exchange, std::size_t here) noexcept;

 private:
  struct alignas(Buffer::alignment) Rank : Task {
    Exchange* exchange = nullptr;
    std::size_t rank = 0;
    std::int64_t steps = 0;
    /// Guards the two below, for peers. The rank itself may read `ended_steps` freely.
    SpinLock lock;
    std::int64_t ended_steps = 0;
    /// Ranks that wait for this one to end another step.
    Task* followers = nullptr;
  };

  void choose_access(const Algorithm& algorithm);
  /// Calls `then` in a task once `work` has settled, and notes its failure.
  void await(const Future<void>& work, Function then) noexcept;
  void start_ranks(std::size_t here) noexcept;
  void spawn(Rank& rank) noexcept;
  static void resume(Task& task) noexcept;
  void advance(Rank& self) noexcept;
  /// If the peer is not that far yet, leaves `self` for it to restart.
  static bool must_wait(Rank& self, Rank& peer, std::int64_t steps) noexcept;
  void publish(Rank& self, std::int64_t ended_steps) noexcept;
  void leave(std::size_t rank) noexcept;
  void finish_queued(bool has_begun) noexcept;
  void end_members(std::size_t here) noexcept;

  Scheduler& scheduler_;
  Recycler<Exchange>& home_;
  LocalAccess local_;
  /// Only while an instance with memory on a card is under way.
  std::unique_ptr<QueuedWork> queued_;
  /// `local_`, unless the steps are performed on cards. Null if `queued_` performs them itself.
  PeerAccess* access_ = &local_;
  Status failure_;
  std::vector<Member*> members_;
  /// As many as the largest group that this object has served.
  std::vector<Rank> ranks_;
  Arrangement arrangement_;
  /// Whether a rank's task performs the slice of its number, in place of its own steps.
  bool is_sliced_ = false;
  SlicedSteps sliced_;
  /// Whether the exchange is done sooner than another thread could be woken for it.
  bool is_small_ = false;
  /// Set if the members' own threads take the ranks, in place of the pool.
  IdleWork* idle_work_ = nullptr;
  std::atomic<std::size_t> unfinished_ = 0;
};

}  // namespace rondo
