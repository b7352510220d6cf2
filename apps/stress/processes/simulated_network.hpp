// A network between runtimes of one process. Messages take random times, and keep their order only
// between two processes. Data is read as late as may be, and its two ends hear of that apart.
// As with MPI, a send or a receive that was abandoned still meets its partner. Processes of one
// host share memory instead: a send is read at once, and a receive may borrow that copy.
// They also have windows.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "actor/scheduler.hpp"
#include "cluster/network.hpp"
#include "random.hpp"

namespace rondo::stress {

/// What has been sent.
struct Traffic {
  /// By one process.
  struct Sent {
    /// Without the heartbeats.
    std::size_t messages = 0;
    std::size_t message_bytes = 0;
    std::size_t chunks = 0;
    std::size_t chunk_bytes = 0;
    std::size_t heartbeats = 0;
  };

  /// By process.
  std::vector<Sent> sent;
  /// The longest chain of messages and chunks in which each was sent after the one before had come.
  std::size_t rounds = 0;
};

/// Safe from any thread.
class SimulatedNetwork : public std::enable_shared_from_this<SimulatedNetwork> {
 public:
  /// The network's chunks are some fraction of `segment_bytes`. `hosts` are those of
  /// `Network::hosts`.
  SimulatedNetwork(std::uint64_t seed, std::size_t processes, std::size_t segment_bytes,
                   std::vector<std::uint32_t> hosts = {});
  SimulatedNetwork(const SimulatedNetwork&) = delete;
  SimulatedNetwork& operator=(const SimulatedNetwork&) = delete;
  ~SimulatedNetwork();

  /// One process's end, which is told of news by that clock.
  std::unique_ptr<Network> connect(std::size_t process, Scheduler& clock);

  /// From now on nothing reaches that process, or leaves it.
  void cut_off(std::size_t process);
  /// From now on nothing that the one process sends reaches the other.
  void sever(std::size_t from, std::size_t to);
  /// The process dies in place of a send, after that many more. Each other one then gets some of
  /// what was on its way from there, and is told of the death at a time of its own.
  void kill(std::size_t process, std::size_t sends);
  [[nodiscard]] bool is_dead(std::size_t process);

  /// From now on, all that is sent arrives at the next multiple of `length`, and nothing else takes
  /// time. With random times, a message that came early would lengthen `Traffic::rounds`.
  /// A segment then goes as one chunk. Call it while no data is on its way.
  void go_in_rounds(Duration length);
  /// Since the last call.
  [[nodiscard]] Traffic take_traffic();

  /// Of all the data that has been sent, without the messages.
  [[nodiscard]] std::size_t bytes_between_hosts() const noexcept { return bytes_between_hosts_; }
  [[nodiscard]] std::size_t chunks_sent() const noexcept { return chunks_sent_; }

 private:
  class End;

  /// A message, the end of a send of data, or the news of its sender's death.
  struct Delivery {
    std::size_t from = 0;
    std::string message{};
    void* owner = nullptr;
    bool is_loss = false;
    /// The length of the longest chain that ends with it.
    std::size_t round = 0;
  };
  struct Carriage {
    Instant due;
    std::span<std::byte> data{};
    void* owner = nullptr;
    /// For a send through shared memory, what `data` lies in.
    std::vector<std::byte> copy{};
    /// For a receive that borrows.
    const std::byte** place = nullptr;
    /// For a send, the length of the longest chain that ends with it.
    std::size_t round = 0;
  };
  struct MatchQueue {
    std::deque<Carriage> sends;
    std::deque<Carriage> receives;
    /// How many of the sends may still arrive, if the sender is cut off.
    std::size_t escaped = 0;
  };
  struct Process {
    Scheduler* clock = nullptr;
    std::function<void()> news;
    /// When the poll that was asked for last is due.
    Instant last_ring;
    bool is_cut_off = false;
    bool is_dead = false;
    std::optional<std::size_t> sends_before_death;
    bool has_abandoned = false;
    std::vector<std::shared_ptr<void>> abandoned_memory;
    /// By address.
    std::map<const std::byte*, std::vector<std::byte>> borrowed;
    /// By when they are due, and then in the order sent.
    std::multimap<Instant, Delivery> deliveries;
    /// By sender: when its last delivery is due.
    std::vector<Instant> last_due;
    /// By sender and tag.
    std::map<std::pair<std::size_t, std::uint32_t>, MatchQueue> match_queues;
    Traffic::Sent sent;
    /// The length of the longest chain that has come here.
    std::size_t round = 0;
  };

  /// Has the process poll a random time from now, and gives when. `is_sent` is false for news that
  /// does not cross the network.
  Instant ring(std::size_t process, bool is_sent = true);
  void post(std::size_t to, Delivery delivery);
  [[nodiscard]] std::byte* window_of(std::size_t process);
  /// Counts a send, and gives whether the process has died before it.
  bool is_dead_at_send(std::size_t process);
  void die(std::size_t process);
  /// Copies the first send of a match queue, which has a receive, and gives the receive's owner.
  void* deliver(MatchQueue& match_queue, std::size_t from, std::size_t to);
  /// Gives a delivery that is due.
  std::optional<Delivery> take(std::size_t process);

  const std::vector<std::uint32_t> hosts_;
  std::atomic<std::size_t> bytes_between_hosts_ = 0;
  std::atomic<std::size_t> chunks_sent_ = 0;
  const std::size_t segment_bytes_;
  /// Guards the rest.
  std::mutex mutex_;
  Random random_;
  std::int64_t slowness_ = random_.pick({100, 5'000, 200'000});
  std::atomic<std::size_t> chunk_bytes_;
  std::vector<Process> processes_;
  /// The links that are cut, as sender and receiver.
  std::set<std::pair<std::size_t, std::size_t>> severed_;
  std::optional<Duration> round_length_;
  /// The windows of all the processes, in a row. They are mapped when the first is asked for.
  std::byte* windows_ = nullptr;
};

}  // namespace rondo::stress
