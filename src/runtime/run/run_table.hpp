// The runs that are in flight.
#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "runtime/run/run.hpp"

namespace rondo {

struct LetGo {
  void operator()(Run* run) const noexcept { run->let_go(); }
};
/// Keeps a run from ending.
using HeldRun = std::unique_ptr<Run, LetGo>;

/// Safe from any thread. Nothing outside it is called under its lock.
class RunTable {
 public:
  /// Opens the run with the request. Throws, and leaves the request alone, if the table is closed.
  HeldRun add(std::unique_ptr<Run> run, RunRequest& request);
  void remove(const RunRequest& request) noexcept;

  /// Null if the run has ended, or is ending.
  [[nodiscard]] HeldRun hold(std::uint64_t id);
  /// In the order added.
  [[nodiscard]] std::vector<HeldRun> hold_all();
  /// The runs whose deadline has come, each only once.
  [[nodiscard]] std::vector<HeldRun> hold_overdue(Instant now);
  [[nodiscard]] std::optional<Instant> next_deadline();

  /// The size may be out of date by the time that it is read.
  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }

  [[nodiscard]] bool is_closed() const noexcept { return closed_; }
  /// Refuses runs from now on, and settles `emptied` when the last has been removed.
  void close(Promise<void> emptied);

 private:
  struct Entry {
    Run* run = nullptr;
    std::uint64_t order = 0;
  };

  void settle_if_emptied(std::unique_lock<std::mutex>& lock) noexcept;

  std::mutex mutex_;
  boost::unordered_flat_map<std::uint64_t, Entry> runs_;
  std::set<std::pair<Instant, std::uint64_t>> deadlines_;
  std::uint64_t added_ = 0;
  std::atomic<std::size_t> size_ = 0;
  std::atomic<bool> closed_ = false;
  std::optional<Promise<void>> emptied_;
};

}  // namespace rondo
