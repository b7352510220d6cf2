// How processes come to one outcome. On each *topic*, every process that takes part casts exactly
// one *vote*: a payload, or a refusal with its cause. Votes go up the trees of vote_tree.hpp, are
// combined on the way, and come down again. All then have the same votes, and so decide alike.
//
// A process cannot take a vote back. It may *request an abort* instead, which asks those that have
// not voted to refuse. One that has not yet come to the topic does so at once, and hears of it when
// it comes. Aborts, and the news of a refusal, spread along the same edges and wait for no vote.
//
// assembly.cpp does the voting, assembly_edges.cpp sends and reads its messages,
// assembly_series.cpp numbers the uses of keys, assembly_survey.cpp finds who is missing,
// assembly_waits.cpp finds calls that never meet, and assembly_closing.cpp ends this process's
// part.
#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "actor/mailbox.hpp"
#include "cluster/link.hpp"
#include "cluster/topic_id.hpp"
#include "cluster/vote_tree.hpp"
#include "cluster/votes.hpp"
#include "cluster/wire.hpp"
#include "core/logger.hpp"
#include "core/recycler.hpp"

namespace rondo {

struct Topic;

/// A call of the host's, as the other processes are told of it when it is not met.
struct HostCall {
  /// Names the thread. It is the same in every process for the threads that make the same calls.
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
  /// Appends one payload that stands for those of neighbouring processes, which are all ok, or
  /// gives false. Equal votes become one without it. It is called only after this voter has voted.
  virtual bool combine(std::span<const VoteRange> /*votes*/, std::string& /*payload*/) const {
    return false;
  }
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
  /// The first topics whose votes have yet to come from a neighbour, and to go to it.
  struct Due {
    std::size_t process = 0;
    std::uint64_t heard = 0;
    std::uint64_t told = 0;
  };

  std::uint64_t scope = 0;
  /// What it lasts no longer than, or 0; see `Assembly::retire`.
  std::uint64_t owner = 0;
  /// How many topics this process has joined, and one more than the last that it has heard of.
  std::uint64_t joined = 0;
  std::uint64_t known = 0;
  std::size_t open = 0;
  /// A neighbour that is not listed has both at 0.
  std::vector<Due> due;
};

/// What one process knows of another's part in a topic. It only ever rises.
enum class Presence : char { unknown, missing, voted };

/// Votes that wait in the tree tell nobody who is missing. So once a topic has waited for a while,
/// its processes also pass on who has voted.
struct Survey {
  /// The least that any process has proposed, so it becomes the same in all. 0 until there is one.
  std::uint64_t name = 0;
  /// By place in the topic's list of processes.
  std::vector<Presence> presences;
  /// Whether the neighbours have something to hear.
  bool has_news = false;
};

struct Topic {
  /// Whether every process is a neighbour of every other.
  [[nodiscard]] bool is_direct() const noexcept { return is_for_trouble || is_few; }

  /// In a series, its number means nothing to other processes.
  TopicId id;
  Series* series = nullptr;
  /// From when it is joined: how many topics this process had joined before.
  std::uint64_t serial = 0;
  /// The processes that take part, this one included, and that list as messages carry it.
  Processes processes;
  std::string packed_processes;
  std::vector<VoteEdge> edges;
  /// The last process that is below this one, or else this one.
  std::uint32_t last_below = 0;
  /// How many of the children, and of the other neighbours, have yet to be heard from.
  std::size_t unheard_below = 0;
  std::size_t unheard_above = 0;
  /// What this process will vote with, and the votes that are here.
  std::string payload;
  Votes votes;
  Survey survey;
  Voter* voter = nullptr;
  /// The first cause that was heard of, and whether a refusal is among the votes.
  Status trouble;
  bool is_refused = false;
  /// This process's steps: its vote, passing on those from below, and passing down all of them.
  bool has_voted = false;
  bool has_passed_up = false;
  bool has_passed_down = false;
  /// Whether all its processes fit in the top of the tree.
  bool is_few = false;
  /// Whether payloads go to process 0 alone.
  bool is_for_first = false;
  /// Whether the topic gets votes only if there is trouble, and so does not miss a process that has
  /// left.
  bool is_for_trouble = false;
  /// How often `report_waits` has found it joined, and whether that has warned of it.
  std::size_t looks = 0;
  bool is_reported = false;
  /// Whether somebody here waits for it, and whether a look has found it so.
  bool is_watched = false;
  bool was_seen_watched = false;
};

/// An assembly is part of an actor: all calls but `scheduler`, `mailbox`, `link`, `spread` and
/// those that say otherwise are for code that is running there. Calls that tell a voter anything do
/// so before they return.
class Assembly {
 public:
  /// `on_news` is called in the actor after a message on a topic that has not been joined, and when
  /// a process has left or is lost.
  Assembly(std::shared_ptr<Scheduler> scheduler, Mailbox& mailbox, Link& link, const Spread& spread,
           VoteFanout fanout, std::function<void()> on_news);

  [[nodiscard]] const std::shared_ptr<Scheduler>& scheduler() const noexcept { return scheduler_; }
  [[nodiscard]] Mailbox& mailbox() const noexcept { return mailbox_; }
  [[nodiscard]] Link& link() const noexcept { return link_; }
  [[nodiscard]] const Spread& spread() const noexcept { return spread_; }

  /// Call `review` next, which tells the voter what has happened already. A topic that
  /// `is_for_trouble` must outlast any of its processes, so its votes go to each directly.
  Topic& join(TopicId id, const Processes& processes, Voter& voter, bool is_for_trouble = false);
  /// Joins the next topic of a series. Call `review` next.
  Topic& join_next(std::uint64_t scope, std::uint64_t owner, const Processes& processes,
                   Voter& voter);
  void review(Topic& topic) noexcept;
  /// This process will join no more topics of that owner's series, and so forgets those it knows.
  void retire(std::uint64_t owner);

  /// Whether that process, one of two, has voted on the topic that `join_next` would join.
  [[nodiscard]] bool has_voted_ahead(std::uint64_t scope, std::size_t process) const noexcept;
  /// Why that process will not be heard from again, or ok.
  [[nodiscard]] Status absence_of(std::size_t process) const;

  /// Votes with the status and the topic's `payload`, unless this process has voted.
  void vote(Topic& topic, const Status& status) noexcept;
  void vote_and_review(Topic& topic, const Status& status) noexcept;
  void request_abort(Topic& topic, const Status& cause) noexcept;
  /// The notice goes directly to the voters that have joined the topic, which is in no series.
  void notify(const Topic& topic, std::string_view notice) noexcept;

  /// Somebody here waits for the topic, so it is surveyed if that lasts. A vote does this too. With
  /// a `timeout`, the survey starts in time to say who is missing then.
  void watch(Topic& topic, std::optional<Duration> timeout = {}) noexcept;
  /// A presence is `unknown` until a survey has reached that process, or the neighbour that leads
  /// to it.
  [[nodiscard]] Presence presence_of(const Topic& topic, std::size_t process) const;
  /// The names of the surveys of topics in a series that lack this process's vote, in order.
  [[nodiscard]] std::vector<std::uint64_t> unvoted_surveys() const;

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
  /// to close. Data or votes that it owes, or a process that is silent, holds that up for at most
  /// `peer_timeout`. Safe from any thread.
  void begin_closing(bool has_failed);
  /// For when the runtime's own work has ended. It settles once this process has left, and every
  /// topic that remained has failed. Safe from any thread.
  Future<void> close();

 private:
  /// The first five kinds are about one topic. The rest are the steps of assembly_waits.cpp.
  enum class Kind : std::uint8_t {
    votes = 1,
    stop,
    refusal,
    survey,
    notice,
    ask,
    answer,
    confirm,
    fail
  };
  /// A topic as a message names it. It holds only for the message that it was made for.
  struct Address {
    TopicId id;
    std::uint64_t owner = 0;
    bool is_in_series = false;
    /// Whether the sender's votes have gone ahead, so that the topic may have been decided.
    bool is_late = false;
    bool is_for_first = false;
    bool is_for_trouble = false;
  };
  /// A host call as a message names it: for the receiver, and for the sender if it is sent back.
  struct CallName {
    /// The receiver goes by the survey's name, unless that is 0.
    Address address;
    std::uint64_t survey = 0;
    TopicId id;
    std::uint64_t serial = 0;
  };
  struct IncomingMessage : Task {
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
  void note_refusal(Topic& topic, const Status& cause, const VoteEdge* source) noexcept;
  void note_heard(Topic& topic, VoteEdge& edge) noexcept;
  void record_absences(Topic& topic) noexcept;
  void pass_votes_on(Topic& topic) noexcept;
  void review_all() noexcept;

  // assembly_edges.cpp
  /// Finds the edges, once the topic has its processes.
  void lay_out(Topic& topic) const;
  void pack_processes(Topic& topic) const;
  void unpack_processes(Topic& topic, std::string_view packed) const;
  /// Starts `message_`, which `send_along` then addresses for each edge.
  WireWriter begin_message(const Topic& topic, Kind kind);
  void send_along(const Topic& topic, const VoteEdge& edge) noexcept;
  /// Sends the children all the votes, or else the other neighbours those from here and below.
  void send_votes(Topic& topic, bool goes_down) noexcept;
  /// Tells the neighbours that do not hear it from the edge that it came by, which may be null.
  void pass_trouble_on(const Topic& topic, Kind kind, const Status& cause,
                       const VoteEdge* source) noexcept;
  void read(std::size_t from, std::string_view message) noexcept;
  void read_votes(Topic& topic, VoteEdge& edge, WireReader& reader) noexcept;

  // assembly_series.cpp
  Series& open_series(std::uint64_t scope, std::uint64_t owner);
  Topic& open_in(Series& series, std::uint64_t number);
  /// Call it when votes have come along the edge, or else gone along it.
  void move_due(const Topic& topic, const VoteEdge& edge, bool have_come) const noexcept;
  void leave_series(Topic& topic) noexcept;
  void refuse_unjoined(std::uint64_t owner);
  [[nodiscard]] static Address address_of(const Topic& topic, std::size_t to) noexcept;
  [[nodiscard]] Topic* find(std::size_t from, const Address& address) const noexcept;
  Topic& open(std::size_t from, const Address& address);

  // assembly_survey.cpp
  void begin_survey(Topic& topic) noexcept;
  void note_survey_news(Topic& topic) noexcept;
  void read_survey(Topic& topic, WireReader& reader) noexcept;
  void send_surveys() noexcept;
  void look_at_watched_soon() noexcept;
  [[nodiscard]] const Topic* find_surveyed(std::uint64_t name) const noexcept;

  // assembly_waits.cpp
  [[nodiscard]] std::string find_late_processes();
  /// By thread, oldest first: the host calls that have long been without that process's vote.
  [[nodiscard]] std::map<std::uint64_t, std::vector<CallName>> calls_missing(
      std::size_t process) const;
  [[nodiscard]] Topic* still_missing(const CallName& call, std::size_t process) const;
  [[nodiscard]] std::optional<CallName> first_not_made(std::size_t from, WireReader& calls) const;
  void ask_about_calls(std::size_t process);
  void compare_calls(std::size_t from, Kind kind, WireReader& reader);

  // assembly_closing.cpp
  [[nodiscard]] Status departure_of(std::size_t process) const;
  /// Gives whether others can hear a topic's outcome only from here, and asks those topics to end.
  [[nodiscard]] bool abort_relayed_topics() noexcept;
  /// A neighbour that heard only the farewell would blame this process, and not the first cause.
  void pass_on_refusals() noexcept;
  void go_on_closing();
  void close_by_clock();

  std::shared_ptr<Scheduler> scheduler_;
  Mailbox& mailbox_;
  Link& link_;
  const Spread& spread_;
  VoteFanout fanout_;
  std::function<void()> on_news_;
  Recycler<IncomingMessage> spare_messages_{64};
  Recycler<Topic, NoLock> spare_topics_{64};
  boost::unordered_flat_map<TopicId, std::unique_ptr<Topic>, IdHash> topics_;
  Recycler<Series, NoLock> spare_series_{64};
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<Series>> series_;
  /// The latest owners that were retired, oldest first.
  std::deque<std::uint64_t> retired_;
  std::uint64_t joins_ = 0;
  std::string message_;
  const Logger* logger_ = nullptr;
  /// The processes that have said farewell.
  Processes departed_;
  /// Set once no other process will be heard from again.
  Status loss_;
  std::atomic<std::size_t> transfers_ = 0;

  /// A watched topic is surveyed after one to two of these.
  Duration time_between_looks_ = std::chrono::milliseconds(50);
  std::uint64_t surveys_ = 0;
  bool is_look_due_ = false;
  bool are_surveys_due_ = false;

  bool is_closing_ = false;
  bool is_closed_ = false;
  Duration patience_ = link_.peer_timeout();
  /// When closing began, and then when this process said farewell.
  Instant waiting_since_;
  /// One for each call of `close` that has yet to settle.
  std::vector<std::shared_ptr<Promise<void>>> closings_;
};

}  // namespace rondo
