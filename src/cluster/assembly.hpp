// How processes come to one outcome. On each *topic*, every process that takes part sends the
// others exactly one *vote*: a payload, or a refusal with its cause. All then have the same votes,
// and so decide alike, after one message's time and with no leader.
//
// A process cannot take a vote back. It may *plead* instead, which asks those that have not voted
// to refuse. One that has not yet come to the topic does so at once, and hears of it when it comes.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actor/mailbox.hpp"
#include "cluster/link.hpp"
#include "cluster/topic_id.hpp"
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
  /// Somebody has pleaded or refused. It may be called more than once. A voter that has not voted
  /// must come to do so.
  virtual void on_trouble(Topic& topic) noexcept = 0;
  /// Every vote is in. The topic is gone after this.
  virtual void on_decided(Topic& topic) noexcept = 0;
  virtual void on_notice(std::size_t /*from*/, std::string_view /*notice*/) noexcept {}
  /// Empty unless the topic is a call that a thread of the host's makes in every process.
  [[nodiscard]] virtual std::optional<HostCall> host_call() const { return std::nullopt; }

 protected:
  ~Voter() = default;
};

struct Topic {
  TopicId id;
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
  /// How often `report_waits` has found this process waiting for the others' votes.
  std::size_t looks = 0;
};

/// It is part of an actor: all calls but `close` and the first four are for code that is running
/// there. Calls that tell a voter anything do so before they return.
class Assembly {
 public:
  Assembly(std::shared_ptr<Scheduler> scheduler, Mailbox& mailbox, Link& link,
           const Spread& spread);

  [[nodiscard]] const std::shared_ptr<Scheduler>& scheduler() const noexcept { return scheduler_; }
  [[nodiscard]] Mailbox& mailbox() const noexcept { return mailbox_; }
  [[nodiscard]] Link& link() const noexcept { return link_; }
  [[nodiscard]] const Spread& spread() const noexcept { return spread_; }

  /// Call `review` next, which tells the voter what has happened already.
  Topic& join(TopicId id, const Processes& processes, Voter& voter);
  void review(Topic& topic) noexcept;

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
  void plead(Topic& topic, const Status& cause) noexcept;
  /// It reaches the voters that have joined.
  void notify(const Topic& topic, std::string_view notice) noexcept;

  /// Calls that differ are different topics, and never meet. From now on, warns of a topic that has
  /// lacked votes for about that long. Safe from any thread.
  void report_waits(const Logger& logger, Duration after);

  /// Refuses whatever this process has not joined, and settles when all have closed. Every topic
  /// that is left then fails.
  Future<void> close();

 private:
  enum class Kind : std::uint8_t { vote = 1, plea, late_plea, notice };
  struct Letter : Task {
    Assembly* assembly = nullptr;
    std::size_t from = 0;
    std::string bytes;
  };
  struct IdHash {
    std::size_t operator()(const TopicId& id) const noexcept { return id.scope + id.number; }
  };

  Topic& open(TopicId id);
  void forget(Topic& topic) noexcept;
  void tell(const Topic& topic, Kind kind, const Status& status, std::string_view payload) noexcept;
  void read(std::size_t from, std::string_view message) noexcept;
  static void record(Topic& topic, std::size_t process, const Status& status) noexcept;
  void review_all() noexcept;
  [[nodiscard]] std::string find_late_processes();
  void take_leave(const std::shared_ptr<Promise<void>>& closed);

  std::shared_ptr<Scheduler> scheduler_;
  Mailbox& mailbox_;
  Link& link_;
  const Spread& spread_;
  Recycler<Letter> spare_letters_{64};
  Recycler<Topic, NoLock> spare_topics_{64};
  boost::unordered_flat_map<TopicId, std::unique_ptr<Topic>, IdHash> topics_;
  std::string message_;
  /// Set once no other process will be heard from again.
  Status loss_;
  bool is_closing_ = false;
};

}  // namespace rondo
