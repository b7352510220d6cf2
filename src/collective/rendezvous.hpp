// The actor at which members meet. It matches them by key, checks that they agree, and starts their
// exchange; the data does not pass through it. rendezvous.cpp does the matching, waits.cpp
// looks after those who wait, queued_receives.cpp finds senders for receives from any member, and
// standing/rendezvous_standing.cpp lets members that have met before go past it.
#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actor/alarm.hpp"
#include "actor/mailbox.hpp"
#include "collective/claims.hpp"
#include "collective/exchange.hpp"
#include "collective/history.hpp"
#include "collective/instance.hpp"
#include "collective/remote/remote_exchange.hpp"
#include "collective/standing/boards.hpp"
#include "core/logger.hpp"
#include "core/recycler.hpp"

namespace rondo {

class Rendezvous {
 public:
  /// A wait is reported as a stall each time that it has lasted another `stall_after`.
  Rendezvous(Scheduler& scheduler, const Logger& logger, const Group& devices, const Spread& spread,
             Duration stall_after, CollectiveTuning tuning);

  /// Call it once, before any use, in a runtime of several processes.
  Assembly& assemble(std::shared_ptr<Scheduler> scheduler, Link& link) {
    boards_.use(link);
    return assembly_.emplace(std::move(scheduler), mailbox_, link, channels_.spread(),
                             tuning_.vote_fanout, [this] { match_receives(); });
  }

  /// Call it before any use, in a runtime that profiles.
  void record_to(Recorder& recorder) noexcept { recorder_ = &recorder; }

  // The calls below are safe from any thread, and return without waiting.

  /// A range of keys that nobody else has. It is never 0.
  [[nodiscard]] std::uint64_t new_scope() noexcept;
  [[nodiscard]] ChannelTable& channels() noexcept { return channels_; }
  [[nodiscard]] MemoryClaims& claims() noexcept { return claims_; }
  [[nodiscard]] Duration stall_after() const noexcept { return stall_after_; }
  /// Null in a runtime of one process. It is part of this actor.
  [[nodiscard]] Assembly* assembly() noexcept { return assembly_ ? &*assembly_ : nullptr; }

  /// Every member of an instance must arrive, if only with an error. A failed instance is kept
  /// until then, so that a late member hears the cause and does not wait.
  void arrive(Member& member) noexcept;

  void warn_of_unreceived(const Meeting& meeting, std::size_t values) const;

  [[nodiscard]] const Boards& boards() const noexcept { return boards_; }
  /// Null if that meeting can have none.
  [[nodiscard]] std::shared_ptr<Board> board_for(const Meeting& meeting, const Span* span) noexcept;
  /// Looks for a moment, and gives whether all that was posted before has been handled.
  [[nodiscard]] bool await_idle() const noexcept;
  /// Tries the call on its board, in place of `arrive`; see standing/standing_call.hpp. `key` and
  /// `use` are for the history.
  [[nodiscard]] bool try_standing(Board& board, const StandingCall& call, std::string_view key,
                                  std::uint64_t use) noexcept;

  /// Runs the handler, or the function, in the actor.
  void post(Task& message, Task::Function handler) noexcept { mailbox_.post(message, handler); }
  void call(std::function<void()> function) { mailbox_.call(std::move(function)); }

  // The calls below are for code that is running in the actor.

  /// Numbers a use of the member's key. It must be done before the member arrives.
  void enrol(Member& member);
  /// Does at once what `arrive` posts.
  void admit(Member& member) noexcept;
  /// Fails an instance, unless it is over. If other processes have its offer, that only asks them
  /// to, and it may yet succeed.
  void fail(InstanceKey key, const Status& cause) noexcept;
  /// Fails an enrolled member's instance, unless that is over. The member must still arrive.
  void abandon(const Member& member, const Status& cause) noexcept;
  /// Spends a use of a key for a member that will never arrive, and fails its instance.
  void forfeit(const std::shared_ptr<Channel>& channel, std::size_t participant,
               const Status& cause);
  /// Fails what is pending under the keys that `matches` picks, and starts their counts afresh.
  void reset(FunctionRef<bool(const Channel&)> matches, const Status& cause);
  /// A reset that every process makes. Resets with one `name` pick the same keys.
  void reset_everywhere(std::function<bool(const Meeting&)> matches, const Status& cause,
                        std::uint64_t name);

  /// Whether an earlier receive could take the send that a receive on this channel would.
  [[nodiscard]] bool has_queued_receive(const Channel& channel) const noexcept;

  /// Null if it is over, or private and not yet begun.
  [[nodiscard]] const Instance* find(const InstanceKey& key) const noexcept;
  [[nodiscard]] std::size_t instance_count() const noexcept { return instances_.size(); }
  /// Whether a member has been enrolled, and has yet to arrive.
  [[nodiscard]] bool expects_members() const noexcept;

  /// A line for each of the oldest instances, and then each device's last few.
  [[nodiscard]] std::string describe() const;
  /// Logs a warning for each key that `matches` picks, if values were sent and not received.
  void warn_of_unreceived(FunctionRef<bool(const Meeting&)> matches) const;

 private:
  friend struct Instance;
  struct Tidying : Task {
    Rendezvous* rendezvous = nullptr;
  };
  struct Reset {
    std::function<bool(const Meeting&)> matches;
    std::uint64_t name = 0;
    std::uint64_t times = 1;
  };
  struct KeyHash {
    std::size_t operator()(const InstanceKey& key) const noexcept {
      return key.scope * 0x9e3779b97f4a7c15 + key.number;
    }
  };
  struct ByTimeout {
    static Instant of(const Member& member) noexcept {
      return member.arrival + *member.call->timeout;
    }
    bool operator()(const Member& one, const Member& other) const noexcept {
      return of(one) < of(other);
    }
  };
  template <auto Hook>
  using Linked = boost::intrusive::member_hook<
      Member, std::remove_reference_t<decltype(std::declval<Member&>().*Hook)>, Hook>;
  using Uncounted = boost::intrusive::constant_time_size<false>;

  // rendezvous.cpp
  Instance& open(const InstanceKey& key, const Meeting& meeting);
  /// The instance is null for a participant in another process.
  std::pair<InstanceKey, Instance*> number_use(const std::shared_ptr<Channel>& channel,
                                               std::size_t participant);
  void begin_passage(const Instance& instance, Member& member) const noexcept;
  void note_met(Instance& instance) noexcept;
  /// Whether a sender is as far ahead as it may be, and will be let go on later.
  [[nodiscard]] bool hold_sender(Instance& instance, const Member& sender) noexcept;
  void start_exchange(Instance& instance, const Member& last) noexcept;
  void send(Instance& instance, Member& sender) noexcept;
  void deliver(Instance& instance) noexcept;
  void release_held_sends(Instance& instance) noexcept;
  void fail_instance(Instance& instance, const Status& cause) noexcept;
  /// Takes the member out of its instance.
  void end_member(Instance& instance, Member& member, const Status& outcome) noexcept;
  void forget_if_over(Instance& instance) noexcept;
  /// Calls `forget_if_over` once the present handler has returned.
  void forget_soon(const Instance& instance) noexcept;

  // queued_receives.cpp
  void queue_receive(Member& receiver) noexcept;
  void drop_queued_receive(const Instance& stand_in) noexcept;
  void match_receives() noexcept;
  [[nodiscard]] bool has_unclaimed_send(const Channel& channel) const;
  /// Ok for as long as somebody else may yet send.
  [[nodiscard]] Status lack_of_senders(const Member& receiver) const;
  void take_send(Member& receiver, std::shared_ptr<Channel> source) noexcept;

  // standing/rendezvous_standing.cpp
  /// To the members of an instance that has met.
  void give_tickets(const Instance& instance) noexcept;

  // remote/crossing.cpp
  [[nodiscard]] std::uint64_t common_scope(const Span& span) const;
  void keep_counts(const std::shared_ptr<Channel>& channel);
  /// Without an id, the instance is the next use of its key.
  void join(Instance& instance, const std::shared_ptr<const Span>& span, std::optional<TopicId> id);
  void offer(Instance& instance, Member& last) noexcept;
  /// Gives whether the instance may be failed here and now.
  [[nodiscard]] bool withdraw(Instance& instance, const Status& cause) noexcept;
  void start_remote_exchange(Instance& instance, Topic& topic) noexcept;

  // waits.cpp
  void begin_wait(Member& member) noexcept;
  static void end_wait(Member& member) noexcept;
  void sweep() noexcept;
  void report_stalls(Instant now);
  /// In the order of their keys, which is about the order of their age.
  [[nodiscard]] std::vector<Instance*> sorted_instances(
      FunctionRef<bool(const Instance&)> wanted) const;

  Scheduler& scheduler_;
  const Logger& logger_;
  Recorder* recorder_ = nullptr;
  Duration stall_after_;
  CollectiveTuning tuning_;
  Mailbox mailbox_;
  Alarm alarm_;
  std::atomic<std::uint64_t> scopes_ = 0;
  ChannelTable channels_;
  Boards boards_;
  Recycler<Exchange> exchanges_;
  Recycler<Instance, NoLock> spare_instances_;

  boost::unordered_flat_map<InstanceKey, std::unique_ptr<Instance>, KeyHash> instances_;
  /// Waiting members, by when each is next due to be reported, and those with a timeout by that.
  boost::intrusive::list<Member, Linked<&Member::report_hook>, Uncounted> reports_;
  boost::intrusive::multiset<Member, Linked<&Member::timeout_hook>, Uncounted,
                             boost::intrusive::compare<ByTimeout>>
      timeouts_;
  History history_;
  /// Oldest first.
  std::vector<Member*> queued_receives_;
  /// How many sends those have taken.
  std::size_t sends_taken_ = 0;

  Recycler<RemoteExchange> remote_exchanges_;
  /// The resets that all processes have made, whose number for a key names its topics.
  std::vector<Reset> resets_;
  std::vector<std::shared_ptr<Channel>> kept_channels_;
  std::size_t next_channel_sweep_ = 0;
  /// Instances that may be over.
  std::vector<InstanceKey> untidy_;
  Tidying tidying_{{}, this};
  std::optional<Assembly> assembly_;
  MemoryClaims claims_;
};

}  // namespace rondo
