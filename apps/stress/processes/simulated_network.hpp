// A network between runtimes of one process. Messages take random times, and keep their order only
// between two processes. Data is read as late as may be, and its two ends hear of that apart.
// As with MPI, a send or a receive that was abandoned still meets its partner. Processes of one
// host share memory instead: a send is read at once, and a receive may borrow that copy.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "actor/scheduler.hpp"
#include "cluster/network.hpp"
#include "random.hpp"

namespace rondo::stress {

/// Safe from any thread.
class SimulatedNetwork : public std::enable_shared_from_this<SimulatedNetwork> {
 public:
  /// Its chunks are some fraction of `segment_bytes`. `hosts` are those of `Network::hosts`.
  SimulatedNetwork(std::uint64_t seed, std::size_t processes, std::size_t segment_bytes,
                   std::vector<std::uint32_t> hosts = {});

  /// One process's end, which is told of news by that clock.
  std::unique_ptr<Network> connect(std::size_t process, Scheduler& clock);

  /// From now on nothing reaches that process, or leaves it.
  void cut_off(std::size_t process);
  /// The process dies in place of a send, after that many more. Each other one then gets some of
  /// what was on its way from there, and is told of the death at a time of its own.
  void kill(std::size_t process, std::size_t sends);

  /// Of all the data that has been sent, without the messages.
  [[nodiscard]] std::size_t bytes_between_hosts() const noexcept { return bytes_between_hosts_; }
  [[nodiscard]] std::size_t chunks_sent() const noexcept { return chunks_sent_; }

 private:
  class End;

  /// A message, the end of a send of data, or the news of its sender's death.
  struct Letter {
    Instant due;
    std::string message{};
    void* owner = nullptr;
    bool is_loss = false;
  };
  struct Carriage {
    Instant due;
    std::span<std::byte> data{};
    void* owner = nullptr;
    /// For a send through shared memory, what `data` lies in.
    std::vector<std::byte> copy{};
    /// For a receive that borrows.
    const std::byte** place = nullptr;
  };
  struct Lane {
    std::deque<Carriage> sends;
    std::deque<Carriage> receives;
    /// How many of the sends may still arrive, if the sender is cut off.
    std::size_t escaped = 0;
  };
  struct Process {
    Scheduler* clock = nullptr;
    std::function<void()> news;
    bool is_cut_off = false;
    bool is_dead = false;
    std::optional<std::size_t> sends_before_death;
    bool has_abandoned = false;
    std::vector<std::shared_ptr<void>> abandoned_memory;
    /// By address.
    std::map<const std::byte*, std::vector<std::byte>> borrowed;
    /// By sender.
    std::vector<std::deque<Letter>> letters;
    /// By sender and tag.
    std::map<std::pair<std::size_t, std::uint32_t>, Lane> lanes;
  };

  /// Has the process poll a random time from now, and gives when.
  Instant ring(std::size_t process);
  /// Counts a send, and gives whether the process has died before it.
  bool is_dead_at_send(std::size_t process);
  void die(std::size_t process);
  /// Copies the first send of a lane, which has a receive, and gives the receive's owner.
  void* deliver(Lane& lane, std::size_t from, std::size_t to);
  /// Gives the sender and the letter, of those that are due.
  std::optional<std::pair<std::size_t, Letter>> take(std::size_t process);

  const std::vector<std::uint32_t> hosts_;
  std::atomic<std::size_t> bytes_between_hosts_ = 0;
  std::atomic<std::size_t> chunks_sent_ = 0;
  /// Guards the rest.
  std::mutex mutex_;
  Random random_;
  std::int64_t slowness_ = random_.pick({100, 5'000, 200'000});
  const std::size_t chunk_bytes_;
  std::vector<Process> processes_;
};

}  // namespace rondo::stress
