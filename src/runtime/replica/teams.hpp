// A runtime's teams: starting replicas, attaching threads, and ending both at shutdown.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actor/alarm.hpp"
#include "actor/fibers.hpp"
#include "actor/gate.hpp"
#include "rondo/function_ref.hpp"
#include "rondo/replica.hpp"

namespace rondo {

class Engine;

/// Safe from any thread.
class Teams {
 public:
  Teams(Engine& engine, Scheduler& pool, std::size_t threads, std::size_t stack_bytes)
      : engine_(engine),
        carriers_(pool, threads, stack_bytes),
        looks_(pool, [this] { look_at_teams(); }) {}

  /// Each `replicate` and each call is inside it until its future has settled.
  [[nodiscard]] Gate& gate() noexcept { return gate_; }
  [[nodiscard]] Carriers& carriers() noexcept { return carriers_; }

  /// `function` is the host's, if `body` only calls that.
  Future<void> replicate(const Group& group, std::function<void(Replica&)> body,
                         const void* function = nullptr);

  Replica attach(const Group& group, std::size_t rank);
  void detach(const Team& team, std::size_t rank) noexcept;
  /// Threads that attach from now on are not told of earlier aborts.
  void forget_aborts(const Group& group);

  /// How often the attached threads of a group that spans processes have aborted. Only the
  /// rendezvous may call it.
  [[nodiscard]] std::uint64_t& aborts_of(std::uint64_t scope) { return aborts_[scope]; }

  /// Calls each team's `watch_for_deadlock` by then. A timer for each would outlive a brief team.
  void look_by(Instant when) { looks_.ring_by(when); }

  /// Stops every team, and settles `emptied` when their fibers and calls have ended.
  void close(const Status& cause, Promise<void> emptied);

 private:
  /// A team that was aborted stays until each member has been told. Otherwise one that is slow to
  /// attach would take the others' fresh start for the step that it is on.
  struct Attachments {
    std::shared_ptr<Team> team;
    std::vector<bool> is_attached;
    bool is_forgotten = false;
  };

  std::shared_ptr<Team> make_team(const Group& group,
                                  std::optional<FunctionRef<std::uint64_t()>> body);
  void drop_idle_attachments() noexcept;
  void look_at_teams();

  Engine& engine_;
  Gate gate_;
  Carriers carriers_;
  Alarm looks_;
  std::map<std::uint64_t, std::uint64_t> aborts_;
  /// Guards the three below.
  std::mutex mutex_;
  std::vector<std::weak_ptr<Team>> teams_;
  std::size_t next_sweep_ = 0;
  /// Oldest first.
  std::vector<Attachments> attachments_;
};

}  // namespace rondo
