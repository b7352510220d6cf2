// What a runtime keeps for each variable, from the first time that it meets one until that is
// dropped.
#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "actor/scheduler.hpp"
#include "core/memory.hpp"
#include "rondo/variable.hpp"
#include "runtime/device/variable_version.hpp"

namespace rondo {

/// A place in the line for a variable.
struct Claim : Task, boost::intrusive::list_base_hook<> {
  /// Whether a job is held back for it. Only the actor's handlers write it; a description reads it.
  std::atomic<bool> is_waiting = false;
  /// A run behind it has spoilt the variable, which the copy is told when this one leaves. Only the
  /// actor's handlers touch it.
  Status later_damage;
};

/// One device's copy of a variable.
struct VariableCopy {
  /// Held by the one kernel that is using the two below. No kernel waits while it holds it.
  std::mutex mutex;
  /// Empty until it is initialised.
  Tensor value;
  /// What a failed run did that makes the value unfit for use until it is replaced, or ok.
  Status damage;

  /// The line of runs that take turns, whose first has the turn. Only the actor's handlers touch
  /// it.
  boost::intrusive::list<Claim> line;
};

struct VariableRecord {
  /// How many runs of one set of processes have written to it, and who started the last.
  struct SharedWrites {
    std::uint64_t count = 0;
    std::uint64_t thread = 0;
    std::uint64_t agreements = 0;
  };

  std::uint64_t serial = 0;
  /// Guards the map, whose entries stay where they are.
  std::mutex mutex;
  std::map<Device, VariableCopy> copies;

  /// Whether any plan updates a slice of it. It orders nothing.
  std::atomic<bool> is_written_in_parts = false;

  // `writes` and the members after it are as the runs started so far leave them. Only a run that is
  // being started writes them, under the engine's lock, so the atomics can be relaxed.
  std::atomic<std::uint64_t> writes = 0;
  std::atomic<std::uint64_t> assignments = 0;
  std::atomic<bool> is_replicated = false;
  /// What `is_replicated` rests on; see `Lineage::premise`.
  std::uint64_t premise = 0;
  /// The digest of its first value, once a run that spans processes has needed that.
  std::optional<std::uint64_t> first_digest;
  /// By the hash of the processes.
  std::map<std::uint64_t, SharedWrites> shared_writes;
};

/// Safe from any thread.
class VariableTable : public std::enable_shared_from_this<VariableTable> {
 public:
  explicit VariableTable(std::shared_ptr<Memory> memory) noexcept : memory_(std::move(memory)) {}

  /// The record lasts as long as both the variable and the table do.
  VariableRecord& record_of(const Variable& variable);
  /// The version as the runs started so far leave it.
  [[nodiscard]] VariableVersion version_of(const Variable& variable);

 private:
  void forget(const VariableOptions* variable) noexcept;

  std::shared_ptr<Memory> memory_;
  std::mutex mutex_;
  std::unordered_map<const VariableOptions*, VariableRecord> records_;
  std::uint64_t serials_ = 0;
};

}  // namespace rondo
