// Noticing that a process is frozen or gone, with few messages.
//
// The processes that remain stand in a ring, and each watches its *neighbours*: those at a distance
// of a power of two, either way. However the ring is cut, each part has a process with a neighbour
// beyond the cut, and that process tells the others. Some peers are watched besides:
//
//   - one that has been sent something, until it answers, since the way between just those two may
//     be broken;
//   - one that others say has left, until its farewell comes here too, since it may have frozen
//     among its farewells and its neighbours no longer watch it;
//   - all, by a process that is leaving, until they answer its farewell.
//
// A process sends a *beat* to each peer that it watches, and a peer that sends it none answers
// that. So two processes need not agree on who remains.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "cluster/spread.hpp"
#include "rondo/function_ref.hpp"

namespace rondo {

/// Of P that remain, which include `process`, it has at most 2 log2 P, and is a neighbour of each.
[[nodiscard]] Processes neighbours_of(std::size_t process, const Processes& remaining);

/// Safe from any thread.
class Heartbeats {
 public:
  static constexpr int beats_a_timeout = 8;
  static constexpr std::string_view answer = "\xfe";

  /// Whether the message is a beat or an answer.
  [[nodiscard]] static bool is_heartbeat(std::string_view message) noexcept {
    return message.empty() || message[0] == leavers_mark || message[0] == answer[0];
  }

  explicit Heartbeats(const Spread& spread);

  // Relaxed, as are all uses of these two members: they publish nothing.
  /// For all but heartbeats.
  void note_sent(std::size_t to) noexcept {
    peers_[to].was_sent_to.store(true, std::memory_order_relaxed);
  }
  /// For every message.
  void note_heard(std::size_t from) noexcept {
    peers_[from].silence.store(0, std::memory_order_relaxed);
  }
  void note_farewell(std::size_t from);
  /// This process is about to say farewell.
  void note_leaving() noexcept;
  [[nodiscard]] bool has_left(std::size_t process) const noexcept {
    return peers_[process].has_left;
  }

  /// Takes a heartbeat, and gives whether it must be answered.
  [[nodiscard]] bool take(std::size_t from, std::string_view heartbeat);
  /// Sends a round of beats, or gives a peer that has been silent for a whole timeout. Silence is
  /// counted in these calls, so a process that was stopped itself blames nobody.
  [[nodiscard]] std::optional<std::size_t> beat(
      FunctionRef<void(std::size_t to, std::string_view message)> send);

 private:
  /// A beat is empty, or is this and then processes that have left.
  static constexpr char leavers_mark = '\xfd';

  struct Peer {
    /// The beats that it has been sent since it was last heard from.
    std::atomic<int> silence = 0;
    /// Since the last round of beats.
    std::atomic<bool> was_sent_to = false;
    std::atomic<bool> has_left = false;
    // The mutex guards these.
    bool is_neighbour = false;
    bool is_leaver = false;
    std::uint32_t leavers_told = 0;
  };

  void choose_neighbours();
  void add_leaver(std::uint32_t process);

  std::size_t process_;
  /// By process.
  std::vector<Peer> peers_;
  /// Guards the rest.
  std::mutex mutex_;
  /// The processes that have said farewell to this process or to another, in the order heard of.
  std::vector<std::uint32_t> leavers_;
  bool needs_new_neighbours_ = false;
  bool is_leaving_ = false;
};

}  // namespace rondo
