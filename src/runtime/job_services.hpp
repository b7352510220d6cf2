// What a job, such as a program's schedule or a host's checkpoint, asks of a runtime beyond the
// public API. Code above the runtime uses this, and never the engine.
#pragma once

#include <unordered_set>

#include "core/logger.hpp"
#include "core/meeting.hpp"
#include "runtime/ensemble.hpp"
#include "runtime/host_checkpoint.hpp"
#include "runtime/process/cluster.hpp"

namespace rondo {

class Gpu;

/// What picks the random numbers of a runtime's next run, and of its next eager call.
struct RandomCounters {
  std::uint64_t runs = 0;
  std::uint64_t draws = 0;
};

/// The values that have been sent under one key and not yet received.
struct Backlog {
  Meeting meeting;
  std::uint64_t sent = 0;
  /// How many of the last ones sent are waiting.
  std::uint64_t unreceived = 0;
};

/// A handle that is cheap to copy, and that the runtime must outlive. Safe from any thread.
class JobServices {
 public:
  explicit JobServices(const Runtime& runtime) noexcept;

  /// The clock, the timers and the pool's tasks.
  [[nodiscard]] Scheduler& scheduler() const noexcept;
  /// For a promise whose waiter is to run this runtime's tasks.
  [[nodiscard]] std::shared_ptr<detail::Waiter> waiter() const noexcept;
  [[nodiscard]] Cluster& cluster() const noexcept;
  /// A name that no other job has, and that is the same after a loss. Empty unless it has met
  /// through a store.
  [[nodiscard]] std::string job_name() const;
  [[nodiscard]] const Logger& logger() const noexcept;
  [[nodiscard]] std::size_t memory_limit() const noexcept;
  /// Null unless the device is a GPU of this process.
  [[nodiscard]] Gpu* gpu(Device device) const noexcept;
  [[nodiscard]] HostCheckpoint& host_checkpoint() const noexcept;

  // The outputs of these two kinds of run may share memory with variables; see core/holder.hpp.
  [[nodiscard]] Future<Outputs> run_in_strand(const Graph& graph, std::vector<Tensor> feeds,
                                              const RunOptions& options,
                                              EnsembleStrand strand) const;
  /// For a graph in which nothing passes between processes. It draws no random numbers.
  [[nodiscard]] Future<Outputs> run_apart(const Graph& graph, std::vector<Tensor> feeds = {}) const;
  /// Has the runtime look for a deadlock, since other strands may have counted on one that has
  /// ended.
  void note_strand_end() const;

  /// Fails what is pending under the keys, drops what was sent, and starts their counts afresh.
  void reset_keys(std::unordered_set<Meeting, Meeting::Hash> keys, Status cause) const;
  /// Logs those that were sent from this process. The rendezvous cannot say which they are, since
  /// word of a receive in another process may still be on its way.
  void warn_of_unreceived(const std::vector<Backlog>& backlogs) const;
  /// The waiting values of each backlog, which stay where they are. Those that another process has
  /// sent are left empty. No run that uses the keys may be in flight.
  [[nodiscard]] Future<std::vector<Tensors>> unreceived(std::vector<Backlog> backlogs) const;

  /// Whether the runs started so far leave the variable's copies provably equal.
  [[nodiscard]] bool is_replicated(const Variable& variable) const;
  /// Whether a copy in this process has a value, or has been spoilt by a failed run.
  [[nodiscard]] bool is_initialised(const Variable& variable) const;
  void make_uninitialised(const Variable& variable) const;

  [[nodiscard]] RandomCounters random_counters() const noexcept;
  void set_random_counters(RandomCounters counters) const noexcept;

 private:
  Engine& engine_;
};

}  // namespace rondo
