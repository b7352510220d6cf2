#include "cluster/heartbeats.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "cluster/wire.hpp"

namespace rondo {

Processes neighbours_of(std::size_t process, const Processes& remaining) {
  const std::size_t count = remaining.size();
  const auto place =
      static_cast<std::size_t>(std::ranges::lower_bound(remaining, process) - remaining.begin());
  Processes found;
  for (std::size_t distance = 1; 2 * distance <= count; distance *= 2) {
    found.push_back(remaining[(place + distance) % count]);
    found.push_back(remaining[(place + count - distance) % count]);
  }
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

Heartbeats::Heartbeats(const Spread& spread)
    : process_(spread.process()), peers_(spread.processes()) {
  choose_neighbours();
}

void Heartbeats::choose_neighbours() {
  Processes remaining;
  for (std::uint32_t process = 0; process < peers_.size(); ++process) {
    peers_[process].is_neighbour = false;
    if (!peers_[process].has_left) remaining.push_back(process);
  }
  for (const std::uint32_t process : neighbours_of(process_, remaining))
    peers_[process].is_neighbour = true;
}

// To a process that is leaving, the others' answers look like farewells of their own.
void Heartbeats::add_leaver(std::uint32_t process) {
  if (!is_leaving_ && !std::exchange(peers_[process].is_leaver, true)) leavers_.push_back(process);
}

void Heartbeats::note_farewell(std::size_t from) {
  const std::lock_guard lock(mutex_);
  peers_[from].has_left = true;
  needs_new_neighbours_ = true;
  add_leaver(static_cast<std::uint32_t>(from));
}

void Heartbeats::note_leaving() noexcept {
  const std::lock_guard lock(mutex_);
  is_leaving_ = true;
}

bool Heartbeats::take(std::size_t from, std::string_view heartbeat) {
  if (heartbeat == answer) return false;
  const std::lock_guard lock(mutex_);
  if (!heartbeat.empty()) {
    for (WireReader reader(heartbeat.substr(1)); !reader.rest().empty();)
      add_leaver(reader.take<std::uint32_t>());
  }
  return !peers_[from].is_neighbour;
}

std::optional<std::size_t> Heartbeats::beat(
    FunctionRef<void(std::size_t to, std::string_view message)> send) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(needs_new_neighbours_, false)) choose_neighbours();
  for (std::size_t process = 0; process < peers_.size(); ++process) {
    Peer& peer = peers_[process];
    if (process == process_ || peer.has_left) continue;
    const bool owes_answer = peer.was_sent_to.exchange(false, std::memory_order_relaxed) ||
                             peer.silence.load(std::memory_order_relaxed) > 0;
    if (!peer.is_neighbour && !owes_answer && !peer.is_leaver && !is_leaving_) continue;
    if (peer.silence.fetch_add(1, std::memory_order_relaxed) > beats_a_timeout) return process;
    std::string message;
    if (peer.leavers_told < leavers_.size()) message += leavers_mark;
    while (peer.leavers_told < leavers_.size())
      WireWriter(message).put(leavers_[peer.leavers_told++]);
    send(process, message);
  }
  return std::nullopt;
}

}  // namespace rondo
