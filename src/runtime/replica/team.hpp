// The replicas of one `replicate`, or the threads that are attached to one group. team.cpp takes
// their calls to the rendezvous and stops them, team_standing.cpp takes warm ones past it,
// parking.cpp makes their fibers wait, and team_deadlock.cpp finds the fibers' waits that can
// never end. team_vote.cpp deals with members in other processes, team_attached.cpp knows what
// attached threads are blocked on, and team_reports.cpp finds deadlocks among those threads, and
// across processes.
//
// A team of fibers is *closed*: a key whose parties are all in it is private to it, so a member
// that has returned will never come. Attached threads share their keys with everything else.
#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "actor/fibers.hpp"
#include "core/shared.hpp"
#include "rondo/replica.hpp"
#include "runtime/process/vote_context.hpp"
#include "runtime/replica/call.hpp"
#include "runtime/replica/wait_reports.hpp"

namespace rondo {

class DeviceActor;
class Engine;
struct CallingThread;

/// Safe from any thread, except where a call says otherwise.
class Team : public std::enable_shared_from_this<Team> {
 public:
  /// A team of fibers has a `body`, which gives the identity of their code, equal in all processes.
  /// Throws `not_found` if the runtime lacks a member.
  Team(std::shared_ptr<Engine> engine, Group group,
       std::optional<FunctionRef<std::uint64_t()>> body);
  /// Call `join_vote` or `refuse_vote` once, first. The latter is for a team that cannot start.
  void join_vote();
  void refuse_vote(const Status& cause);

  [[nodiscard]] Engine& engine() const noexcept { return *engine_; }
  [[nodiscard]] const Group& group() const noexcept { return group_; }
  /// The ranks in this process.
  [[nodiscard]] const std::vector<std::size_t>& local_ranks() const noexcept {
    return local_ranks_;
  }
  [[nodiscard]] bool spans() const noexcept { return vote_context_.has_value(); }
  [[nodiscard]] bool is_closed() const noexcept { return is_closed_; }
  [[nodiscard]] const std::string& label(std::size_t rank) const {
    return rank_states_[rank].label;
  }
  [[nodiscard]] DeviceActor& actor(std::size_t rank) const { return *rank_states_[rank].actor; }
  [[nodiscard]] const std::shared_ptr<detail::Waiter>& waiter(std::size_t rank) const {
    return rank_states_[rank].waiter;
  }
  [[nodiscard]] Fiber& fiber(std::size_t rank) { return rank_states_[rank].fiber; }
  [[nodiscard]] Replica replica(std::size_t rank) {
    return {counted_apart(shared_from_this()), rank};
  }

  /// The channel of a key among `group`, or without one, between two devices.
  std::shared_ptr<Channel> channel(std::size_t rank, std::string_view key, const Group* group,
                                   Device from, Device to);
  /// Gives a settled future if the call was carried out on its key's standing channel. Otherwise
  /// nothing has happened, and the call is for the rendezvous.
  std::optional<Future<void>> try_standing(std::size_t rank, std::string_view key,
                                           const CollectiveCall& what, const CallOptions& options,
                                           const ConstView& input, const ConstView& output);
  void begin_call(const Call& call) noexcept;
  void end_call(std::size_t rank) noexcept;
  /// `admit`, `note_failure` and `thread_blocked_on` run in the rendezvous.
  void admit(Call& call) noexcept;
  void note_failure() noexcept { has_failures_ = true; }
  [[nodiscard]] std::optional<std::uint64_t> thread_blocked_on(const Call& call);

  /// For attached threads, and for a team that spans processes: looks if that is due, and asks
  /// `Teams` for the next look. It runs in the rendezvous.
  void watch_for_deadlock();

  /// Fails the members' pending and later calls, and breaks off their fibers' waits.
  void stop(const Status& cause);
  /// A stop for the end of the runtime. Attached threads in other processes are not aborted, so
  /// that the groups which do not need this process go on.
  void shut_down(const Status& cause);
  [[nodiscard]] bool is_stopped() const noexcept { return is_stopped_; }
  /// Whether that member has stopped the team, or been told that another has.
  [[nodiscard]] bool has_heard(std::size_t rank) const noexcept {
    return rank_states_[rank].has_heard;
  }
  void abort(std::size_t rank, const Status& cause);

  /// A fiber has ended. For the last, `done` is called in the rendezvous, with the outcome.
  void leave(std::size_t rank, std::function<void(const Status&)> done);

  /// As `Parker::park`, on that member's fiber.
  Status park(std::size_t rank, detail::FutureCore& future, std::optional<Instant> limit);
  void note_link(std::size_t rank, const std::shared_ptr<detail::FutureCore>& link);

 private:
  class Delegate;
  class Observer;

  struct alignas(Buffer::alignment) RankState {
    // Relaxed, and a count may be lost: it only has to differ from what a report has.
    void take_turn() noexcept {
      turn.store(turn.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }

    std::string label;
    DeviceActor* actor = nullptr;
    std::shared_ptr<detail::Waiter> waiter;
    /// The future of every call that is over when it returns.
    std::shared_ptr<detail::FutureState<void>> settled;
    std::atomic<bool> has_heard = false;

    /// The one of `threads` that made its last call.
    std::atomic<const CallingThread*> last_thread = nullptr;

    /// Guards the rest of this paragraph.
    SpinLock lock;
    /// By a hash of their meetings.
    boost::unordered_flat_map<std::uint64_t, std::shared_ptr<Channel>> channels;
    /// Once it has many channels: bits of the hashes of keys that it has used, and not kept.
    std::vector<std::uint16_t> seen_keys;
    /// What its fiber is waiting for, if that wait has no limit.
    detail::FutureCore* awaited = nullptr;
    /// For an attached member: the threads that have made its calls, outside callbacks.
    std::vector<std::weak_ptr<CallingThread>> threads;
    /// The chains and coroutines that its fiber has made, of which some may have settled.
    std::vector<std::weak_ptr<detail::FutureCore>> links;
    std::size_t next_sweep = 0;

    /// The calls in flight, each from its start until its callbacks have run.
    alignas(Buffer::alignment) std::atomic<std::size_t> calls = 0;
    /// The turn goes up with each call, and with each deadlock that the member is in.
    std::atomic<std::uint64_t> turn = 0;
    // Only the rendezvous touches these two.
    WaitingCalls waiting;
    bool has_left = false;

    alignas(Buffer::alignment) Fiber fiber;
    std::atomic<bool> is_parked = false;
    /// Only the fiber touches it.
    Instant alarm;
  };

  // team.cpp
  /// Null unless that member's cache has it.
  std::shared_ptr<Channel> known_channel(std::size_t rank, std::string_view key, const Group* group,
                                         Device from, Device to);
  [[nodiscard]] bool has_all_parties(const Meeting& meeting) const;
  [[nodiscard]] static bool is_worth_keeping(RankState& rank_state, std::uint64_t key_hash);
  /// The error for a call that needs a member which has returned, or ok.
  [[nodiscard]] Status miss(const Member& call, std::size_t rank) const;
  [[nodiscard]] Status miss_any(const Member& call) const;
  /// Calls `work` in the rendezvous after that long, if the team still exists.
  void call_after(Duration delay, void (*work)(Team&));
  void end_if_over();
  void on_stop(const Status& cause) noexcept;
  void reset_keys(const Status& cause);

  // team_standing.cpp
  void make_settled_futures();

  // parking.cpp
  void sleep(RankState& rank_state, detail::FutureCore* awaited);
  void rouse(RankState& rank_state) noexcept;
  void rouse_at(std::size_t rank, Instant limit);
  void stop_running();
  void look_for_deadlock();

  // team_deadlock.cpp
  [[nodiscard]] bool waits_only_for_teammates(RankState& rank_state) const;
  [[nodiscard]] bool has_pending_links();
  void break_deadlocks_soon();
  void break_deadlocks();

  // team_vote.cpp
  void bound_wait_for_verdict();
  void tell_of_stop(const Status& cause);
  void vote();
  void fail_waiting_calls(const Status& cause);
  /// To the team in the other processes, if there are any.
  void send_notice(std::string_view notice);

  // team_attached.cpp
  void observe_waits();
  void note_caller(std::size_t rank, bool has_deadlock_limit);
  /// Whether the member has threads, and each has been blocked on one of its calls for as long as
  /// that call asks, and for `least`. `visit` gets each such call, and the identity of its thread.
  [[nodiscard]] bool are_threads_blocked(
      RankState& rank_state, Duration least,
      FunctionRef<void(const Call&, std::optional<std::uint64_t>)> visit) const;
  [[nodiscard]] bool is_attached_member_blocked(RankState& rank_state) const;
  [[nodiscard]] bool watches_threads() const noexcept {
    return !is_closed_ && (vote_context_ || has_deadlock_limit_);
  }

  // team_reports.cpp
  void look_at_threads_soon();
  [[nodiscard]] Blockage find_blockage();
  void report_and_judge();
  void on_notice(std::size_t from, std::string_view notice);
  void break_deadlock(const Deadlock& deadlock);

  std::shared_ptr<Engine> engine_;
  Group group_;
  bool is_closed_;
  std::vector<std::size_t> local_ranks_;
  /// If it has members here and in other processes.
  std::optional<VoteContext> vote_context_;
  /// With a vote, for fibers: the `HostCall::thread` that started them.
  std::uint64_t host_thread_ = 0;
  std::uint64_t local_throws_ = 0;
  /// With a vote, it is the same in all of them.
  std::uint64_t id_;
  std::vector<RankState> rank_states_;
  /// The fibers that are neither parked nor ended.
  std::atomic<std::size_t> running_;
  /// Whether an attached thread's call has given `deadlock_after`.
  std::atomic<bool> has_deadlock_limit_ = false;
  /// For fibers with a vote: it goes up when a call starts or ends, or a member returns.
  std::atomic<std::uint64_t> activity_ = 0;
  std::atomic<bool> is_stopped_ = false;
  /// Written once, before `is_stopped_` is set.
  Status cause_;

  // Only the rendezvous touches these.
  Status outcome_;
  std::size_t left_ = 0;
  bool has_failures_ = false;
  bool is_look_due_ = false;
  bool is_wait_bounded_ = false;
  bool is_leaving_ = false;
  std::function<void(const Status&)> done_;
  /// Until the vote is decided, and then what came of it.
  Delegate* delegate_ = nullptr;
  std::optional<Status> verdict_;
  std::uint64_t activity_seen_ = 0;
  std::optional<Instant> next_look_;
  WaitReports reports_;
};

}  // namespace rondo
