#include "actor/core_placement.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <string_view>
#include <utility>

#include "actor/cores.hpp"
#include "core/descriptor.hpp"

namespace rondo {
namespace {

constexpr const char* load_path = "/proc/loadavg";
constexpr Duration shortest_pause = std::chrono::microseconds(250);
constexpr Duration longest_pause = std::chrono::milliseconds(250);

// The file reads as `0.20 0.18 0.12 RUNNING/ALL 11206`, and counts every container's threads. A
// machine that does not say counts as busy.
std::size_t running_threads(const char* path) noexcept {
  constexpr std::size_t unknown = std::numeric_limits<std::size_t>::max();
  std::array<char, 128> text{};
  const Descriptor file(open(path, O_RDONLY | O_CLOEXEC));
  if (!file.is_open() || read(file.number(), text.data(), text.size() - 1) <= 0) return unknown;
  const std::string_view line(text.data());
  const std::size_t slash = line.find('/');
  if (slash == line.npos) return unknown;
  std::size_t running = 0;
  std::from_chars(text.data() + (line.rfind(' ', slash) + 1), text.data() + slash, running);
  return running > 0 ? running : unknown;
}

// A large machine always runs a few threads of its own.
std::size_t background_threads(std::size_t cores) { return cores / 8; }

}  // namespace

bool is_machine_idle() {
  return running_threads(load_path) <= 1 + background_threads(process_cores().size());
}

CorePlacement::CorePlacement(std::string root)
    : root_(std::move(root)),
      load_file_(root_ + load_path),
      running_at_start_(running_threads(load_file_.c_str())) {}

void CorePlacement::assign(Scheduler& pool, const Demand& demand) {
  const std::size_t count = std::min(demand.devices, demand.threads);
  const CoreSet cores = process_cores();
  // Another process may be starting its pool and its clock just then.
  const std::size_t starting = 1 + (demand.processes - 1) * (demand.threads + 2);
  const std::size_t background = background_threads(cores.size());
  // Processes with more threads than this one has cores are bound already, or must take turns.
  if (count * demand.processes < 2 || demand.threads * demand.processes > cores.size() ||
      running_at_start_ > starting + background) {
    return;
  }
  demand_ = demand;
  most_running_ = demand.threads * demand.processes + background;
  const Topology all = read_topology(cores, root_);
  const CoreShare own = share_out(all, demand.processes)[demand.process];
  Topology topology = all;
  std::erase_if(topology, [&](const Processor& each) { return !own.cores.has(each.number); });
  shares_ = share_out(topology, count);
  if (!own.node) queues_.emplace(pool, all);
}

const CoreShare* CorePlacement::share_of(std::size_t device) const noexcept {
  const std::size_t first = demand_.first_device;
  if (device < first || device - first >= demand_.devices) return nullptr;
  return &shares_[(device - first) % shares_.size()];
}

std::optional<std::size_t> CorePlacement::node_of(std::size_t device) const noexcept {
  const CoreShare* const share = share_of(device);
  return share != nullptr && queues_ ? share->node : std::nullopt;
}

bool CorePlacement::bring_thread_to(std::size_t device, Backoff& backoff) const noexcept {
  const CoreShare* const share = share_of(device);
  if (share == nullptr || share->cores.has(static_cast<std::size_t>(sched_getcpu()))) return false;
  const Instant now = std::chrono::steady_clock::now();
  if (now < backoff.next_try) return false;
  const bool has_rested = now - backoff.next_try > longest_pause;
  backoff.pause = has_rested ? shortest_pause : std::min(2 * backoff.pause, longest_pause);
  backoff.next_try = now + backoff.pause;
  return running_threads(load_file_.c_str()) <= most_running_ && share->cores.move_this_thread();
}

}  // namespace rondo
