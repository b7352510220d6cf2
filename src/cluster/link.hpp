// A runtime's use of the network: who polls it and when, and giving up when a peer is lost.
//
// Whoever has most to gain polls. A replica that waits does so itself. Otherwise a task does,
// between the pool's others, until the network has been quiet for a moment. The clock's thread
// always does, so a process answers even while kernels fill its threads. If the network can signal
// news, whoever stops polling arms it and that thread sleeps until then; if not, that thread polls
// less often the longer the quiet lasts.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "actor/alarm.hpp"
#include "cluster/heartbeats.hpp"
#include "cluster/network.hpp"
#include "cluster/peer_news.hpp"
#include "cluster/pipeline.hpp"
#include "cluster/spread.hpp"

namespace rondo {

/// Work that moves data in stages. Its `run` is called after each, where it may do arithmetic.
struct Flow : Task {
  /// Set if the stage failed.
  Status failure;
  /// The link's own.
  Pipeline pipeline;
};

/// Safe from any thread.
class Link final : Network::Listener, Task {
 public:
  /// The link calls these functions one at a time. All must be short.
  struct Callbacks {
    std::function<void(std::size_t from, std::string_view message)> on_message;
    /// The process `from` will send nothing more.
    std::function<void(std::size_t from)> on_farewell;
    std::function<void(const Status& cause)> on_loss;
  };

  Link(Scheduler& scheduler, std::unique_ptr<Network> network, const Spread& spread,
       Duration peer_timeout);
  void start(Callbacks callbacks);

  /// The message's first byte must be from 1 to 252. After a loss or a farewell it goes nowhere.
  void send(std::size_t to, std::string_view message) noexcept;

  /// A tag for the data that one flow receives.
  [[nodiscard]] std::uint32_t take_tag();
  void give_back(std::uint32_t tag) noexcept;
  /// Only moves the flow to a thread that may do arithmetic.
  void resume(Flow& flow) noexcept { carry(flow, {}, {}, {}); }
  /// `tags` are the flow's, by process. When the flow is run again, nothing can touch the data
  /// outside `scratch`, which must last until then, and not be written to after a failure.
  void carry(Flow& flow, std::span<const Transfer> transfers, std::span<const std::uint32_t> tags,
             const Tensor& scratch) noexcept;
  /// The longest transfer that a flow can borrow, if all those processes share memory.
  [[nodiscard]] std::optional<std::size_t> most_borrowed(const Processes& processes) const noexcept;
  /// The flow has read all that its last stage borrowed.
  void return_borrowed(Flow& flow) noexcept { flow.pipeline.return_borrowed(); }

  /// Has a task poll, for work that nobody may come to wait for.
  void hurry() noexcept;
  /// Polls on this thread until `is_done`, or until the network has been quiet for a moment.
  void help_until(FunctionRef<bool()> is_done) noexcept;

  /// Says farewell to every process, which answers in kind whatever its host is doing. Neither then
  /// sends the other anything, since a stray message could reach a later communicator.
  void leave() noexcept;
  /// Whether no message is still to come: all have said farewell, or one is lost.
  [[nodiscard]] bool is_over() const noexcept {
    return farewells_ + 1 == peers_.size() || has_wound_up_;
  }
  /// Gives up on all the processes, and fails every flow.
  void lose(const Status& cause) noexcept;
  /// After `lose`: polls once, and gives what has been heard of each process. Gives nothing until
  /// the others have been told of the loss, and while another thread is polling.
  [[nodiscard]] std::optional<std::vector<PeerNews>> poll_for_news();
  /// Stops polling, and looking for lost peers.
  void stop() noexcept { is_stopped_ = true; }

  [[nodiscard]] bool is_lost() const noexcept { return is_lost_; }
  /// Whether that process has said farewell.
  [[nodiscard]] bool has_left(std::size_t process) const noexcept {
    return heartbeats_.has_left(process);
  }
  /// See `Network::window_of`.
  [[nodiscard]] std::byte* window_of(std::size_t process) { return network_->window_of(process); }
  [[nodiscard]] Duration peer_timeout() const noexcept { return peer_timeout_; }
  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }

 private:
  struct Peer {
    /// Guards the flag below, and is held while a message is sent to it.
    SpinLock lock;
    bool was_told_farewell = false;
    /// Only whoever is polling touches it.
    PeerNews news;
  };

  struct Signal {
    int descriptor = -1;
    /// Whether the clock's thread is waiting for it.
    std::atomic<bool> is_watched = false;
  };

  /// Throws what the network does.
  void send_unless_parted(std::size_t to, std::string_view message);
  void on_message(std::size_t from, std::string_view message) noexcept override;
  void on_carried(void* owner) noexcept override;
  void on_lost(std::size_t process, std::string_view how) noexcept override;

  void poll(bool may_compute) noexcept;
  /// Gives whether the clock's thread will be woken by news, so that nobody need poll.
  [[nodiscard]] bool arm() noexcept;
  [[nodiscard]] bool watch_signals();
  void resume_ticking() noexcept;
  void stir() noexcept;
  void note_activity() noexcept;
  void start_poller() noexcept;
  void poll_as_task() noexcept;
  /// `seen` and `since` are the caller's record of the last activity.
  [[nodiscard]] bool is_quiet(std::uint64_t& seen, Instant& since, Duration length) noexcept;
  /// Arms the network if it can. Otherwise, data moves only while both ends poll.
  [[nodiscard]] bool may_stop_polling() noexcept;
  void tick() noexcept;
  void beat() noexcept;
  void take_heartbeat(std::size_t from, std::string_view heartbeat) noexcept;
  void wind_up() noexcept;

  Scheduler& scheduler_;
  std::unique_ptr<Network> network_;
  const Spread& spread_;
  Duration peer_timeout_;
  Callbacks callbacks_;
  bool reports_news_ = false;
  std::deque<Signal> signals_;
  /// By process.
  std::vector<Peer> peers_;
  Heartbeats heartbeats_;
  std::atomic<std::size_t> farewells_ = 0;
  std::atomic<bool> is_stopped_ = false;
  std::atomic<std::uint64_t> bytes_sent_ = 0;

  /// The count goes up with each message and stage.
  std::atomic<std::uint64_t> activity_ = 0;
  std::atomic<bool> is_polling_ = false;
  std::atomic<bool> has_poller_ = false;
  /// While it is set, the next tick may be as late as the next beat.
  std::atomic<bool> is_armed_ = false;
  /// Whether a waiter has polled since the last look.
  std::atomic<bool> was_helped_ = false;
  /// Whether another thread took the core when a waiter last yielded it.
  std::atomic<bool> is_core_shared_ = false;
  // The poller's own.
  std::uint64_t poller_seen_ = 0;
  Instant poller_since_;

  // The clock's own.
  Alarm ticking_;
  std::uint64_t clock_seen_ = 0;
  Instant clock_since_;
  Instant next_beat_;

  std::atomic<bool> is_lost_ = false;
  std::atomic<bool> has_wound_up_ = false;
  std::atomic<std::size_t> flow_count_ = 0;
  /// Guards the rest.
  std::mutex mutex_;
  Status loss_;
  /// The flows with a stage under way, and those that may go on.
  std::unordered_set<Flow*> carried_;
  Task* ready_ = nullptr;
  std::unordered_set<std::uint32_t> tags_;
  std::uint32_t next_tag_ = 0;
  SpareStagingBuffers spare_buffers_{32};
};

}  // namespace rondo
