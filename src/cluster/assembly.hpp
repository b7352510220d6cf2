// How processes come to one outcome. On each *topic*, every process that takes part sends the
// others exactly one *vote*: a payload, or a refusal with its cause. All then have the same votes,
// and so decide alike, after one message's time and with no leader.
//
// A process cannot take a vote back. It may *request an abort* instead, which asks those that have
// not voted to refuse. One that has not yet come to the topic does so at once, and hears of it when
// it comes.
//
// assembly.cpp does the voting, assembly_series.cpp numbers the uses of keys, assembly_waits.cpp
// finds calls that never meet, and assembly_closing.cpp ends this process's part.
#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actor/mailbox.hpp"
#include "cluster/link.hpp"
#include "cluster/topic_id.hpp"
#include "cluster/wire.hpp"
#include "core/logger.hpp"
#include "core/recycler.hpp"

namespace rondo {

struct Vote {
  bool is_cast = false;
  Status status;
  std::string payload;
};

/// Of all the votes, the first failure that is not a cancellation, or else the first that is.
Status verdict_of(const std::vector<Vote>& votes);

struct Topic;

/// A call of the host's, as the other processes are told of it when it is not met.
struct HostCall {
  /// The same in every process for the threads that make the same calls.
  std::uint64_t thread = 0;
  /// As `main.cpp:14: AllReduce`.
  std::string text;
};

class Voter {
 public:
  /// Somebody has refused, or asked to abort. It may be called more than once. A voter that has not
  /// voted must come to do so.
  virtual void on_trouble(Topic& topic) noexcept = 0;
  /// Every vote is in. The topic is gone after this.
  virtual void on_decided(Topic& topic) noexcept = 0;
  virtual void on_notice(std::size_t /*from*/, std::string_view /*notice*/) noexcept {}
  /// Empty unless the topic is a call that a thread of the host's makes in every process.
  [[nodiscard]] virtual std::optional<HostCall> host_call() const { return std::nullopt; }
  /// Whether this process must stay to send data, if the others' votes ask for it.
  [[nodiscard]] virtual bool owes_data() const noexcept { return false; }

 protected:
  ~Voter() = default;
};

/// Topics that every process joins in one order, as the uses of a key are. Each process numbers
/// them for itself, and keeps nothing of a series that has no topic open.
struct Series {
  std::uint64_t scope = 0;
  /// What it lasts no longer than, or 0; see `Assembly::retire`.
  std::uint64_t owner = 0;
  /// How many topics this process has joined, and one more than the last that it has heard of.
  std::uint64_t joined = 0;
  std::uint64_t known = 0;
  std::size_t open = 0;
  /// By process: the first topic that lacks its vote.
  std::vector<std::uint64_t> due;
};

struct Topic {
  /// In a series, its number means nothing to other processes.
  TopicId id;
  Series* series = nullptr;
  /// From when it is joined: how many topics this process had joined before.
  std::uint64_t serial = 0;
  /// Those that take part, this one included. Empty until it is joined, or there is trouble.
  Processes processes;
  /// By process.
  std::vector<Vote> votes;
  std::size_t cast = 0;
  Voter* voter = nullptr;
  /// The first cause that was heard of, and whether a refusal is among the votes.
  Status trouble;
  bool is_refused = false;
  /// Whether this process's payload goes to process 0 alone.
  bool is_for_first = false;
  /// Whether it gets votes only if there is trouble, and so does not miss a process that has left.
  bool is_for_trouble = false;
  /// How often `report_waits` has found it joined, and whether that has warned of it.
  std::size_t looks = 0;
  bool is_reported = false;
};

/// It is part of an actor: all calls but the first four and those that say otherwise are for code
/// that is running there. Calls that tell a voter anything do so before they return.
class Assembly {
 public:
  /// `on_news` is called in the actor after a message on a topic that has not been joined, and when
  /// a process has left or is lost.
  Assembly(std::shared_ptr<Scheduler> scheduler, Mailbox& mailbox, Link& link, const Spread& spread,
           std::function<void()> on_news);

  [[nodiscard]] const std::shared_ptr<Scheduler>& scheduler() const noexcept { return scheduler_; }
  [[nodiscard]] Mailbox& mailbox() const noexcept { return mailbox_; }
  [[nodiscard]] Link& link() const noexcept { return link_; }
  [[nodiscard]] const Spread& spread() const noexcept { return spread_; }

  /// Call `review` next, which tells the voter what has happened already.
  Topic& join(TopicId id, const Processes& processes, Voter& voter);
  /// Joins the next topic of a series. Call `review` next.
  Topic& join_next(std::uint64_t scope, std::uint64_t owner, const Processes& processes,
                   Voter& voter);
  void review(Topic& topic) noexcept;
  /// This process will join no more topics of that owner's series, and so forgets those it knows.
  void retire(std::uint64_t owner);

  /// Whether that process has voted on the topic that `join_next` would join.
  [[nodiscard]] bool has_voted_ahead(std::uint64_t scope, std::size_t process) const noexcept;
  /// Why that process will not be heard from again, or ok.
  [[nodiscard]] Status absence_of(std::size_t process) const;

  [[nodiscard]] bool has_voted(const Topic& topic) const noexcept {
    return topic.votes[spread_.process()].is_cast;
  }
  /// Where a payload is written before `vote`.
  [[nodiscard]] std::string& payload(Topic& topic) const noexcept {
    return topic.votes[spread_.process()].payload;
  }
  /// It does nothing if this process has voted.
  void vote(Topic& topic, const Status& status) noexcept;
  void vote_and_review(Topic& topic, const Status& status) noexcept;
  void request_abort(Topic& topic, const Status& cause) noexcept;
  /// It reaches the voters that have joined.
  void notify(const Topic& topic, std::string_view notice) noexcept;

  /// Calls that differ are different topics, and never meet. From now on, warns of a topic that has
  /// lacked votes for about that long, and fails host calls that have been unmatched for as long.
  /// Safe from any thread.
  void report_waits(const Logger& logger, Duration after);

  /// This process does not leave while it has a transfer. Only ending one is safe from any thread.
  void begin_transfer() noexcept { ++transfers_; }
  void end_transfer() noexcept { --transfers_; }

  /// A host that has failed is not kept long from ending the job.
  static constexpr Duration patience_after_failure = std::chrono::seconds(3);
  /// Refuses whatever this process has not joined, and then leaves, without waiting for the others
  /// to close. Data that it owes, or a process that is silent, holds that up for at most
  /// `peer_timeout`. Safe from any thread.
  void begin_closing(bool has_failed);
  /// For when the runtime's own work has ended. It settles once this process has left, and every
  /// topic that remained has failed. Safe from any thread.
  Future<void> close();

 private:
  /// The first four are about one topic. The rest are the steps of assembly_waits.cpp.
  enum class Kind : std::uint8_t { vote = 1, stop, late_stop, notice, ask, answer, confirm, fail };
  /// A topic as a message names it. It holds only for the message that it was made for.
  struct Address {
    TopicId id;
    std::uint64_t owner = 0;
    bool is_in_series = false;
  };
  /// A host call as a message names it: for the receiver, and for the sender if it is sent back.
  struct CallName {
    Address address;
    TopicId id;
    std::uint64_t serial = 0;
  };
  struct Letter : Task {
    Assembly* assembly = nullptr;
    std::size_t from = 0;
    std::string bytes;
  };
  struct IdHash {
    std::size_t operator()(const TopicId& id) const noexcept { return id.scope + id.number; }
  };

  // assembly.cpp
  [[nodiscard]] Topic* find(TopicId id) const noexcept;
  Topic& open(TopicId id);
  Topic& enter(Topic& topic, const Processes& processes, Voter& voter);
  void forget(Topic& topic) noexcept;
  void tell(const Topic& topic, Kind kind, const Status& status, std::string_view payload) noexcept;
  void read(std::size_t from, std::string_view message) noexcept;
  void record(Topic& topic, std::size_t process, const Status& status) noexcept;
  void record_absences(Topic& topic) noexcept;
  void review_all() noexcept;

  // assembly_series.cpp
  Series& open_series(std::uint64_t scope, std::uint64_t owner);
  Topic& open_in(Series& series, std::uint64_t number);
  void pass_votes(Series& series, std::size_t process) const noexcept;
  void leave_series(Topic& topic) noexcept;
  [[nodiscard]] Address address_of(const Topic& topic) const noexcept;
  [[nodiscard]] Topic* find(std::size_t from, const Address& address) const noexcept;
  Topic& open(std::size_t from, const Address& address);

  // assembly_waits.cpp
  [[nodiscard]] std::string find_late_processes();
  /// By thread, oldest first: the host calls that have long been without that process's vote.
  [[nodiscard]] std::map<std::uint64_t, std::vector<CallName>> calls_missing(
      std::size_t process) const;
  [[nodiscard]] Topic* still_missing(const CallName& call, std::size_t process) const noexcept;
  [[nodiscard]] std::optional<CallName> first_not_made(std::size_t from, WireReader& calls) const;
  void ask_about_calls(std::size_t process);
  void compare_calls(std::size_t from, Kind kind, WireReader& reader);

  // assembly_closing.cpp
  [[nodiscard]] Status departure_of(std::size_t process) const;
  void go_on_closing();
  void close_by_clock();

  std::shared_ptr<Scheduler> scheduler_;
  Mailbox& mailbox_;
  Link& link_;
  const Spread& spread_;
  std::function<void()> on_news_;
  Recycler<Letter> spare_letters_{64};
  Recycler<Topic, NoLock> spare_topics_{64};
  boost::unordered_flat_map<TopicId, std::unique_ptr<Topic>, IdHash> topics_;
  Recycler<Series, NoLock> spare_series_{64};
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<Series>> series_;
  std::uint64_t joins_ = 0;
  std::string message_;
  const Logger* logger_ = nullptr;
  /// Those that have said farewell.
  std::vector<std::size_t> departed_;
  /// Set once no other process will be heard from again.
  Status loss_;
  std::atomic<std::size_t> transfers_ = 0;

  bool is_closing_ = false;
  bool is_closed_ = false;
  Duration patience_ = link_.peer_timeout();
  /// When closing began, and then when this process said farewell.
  Instant waiting_since_;
  /// One for each call of `close` that has yet to settle.
  std::vector<std::shared_ptr<Promise<void>>> closings_;
};

}  // namespace rondo
