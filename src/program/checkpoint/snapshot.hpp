// A program's state between two runs, kept in memory. A save writes it in the background, a stop
// that comes during a long step saves it, and a job that has lost a process can go back to it.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "program/checkpoint/saved_state.hpp"

namespace rondo {

/// Each process keeps its own part, and all keep that of the same moment. Safe from any thread.
class Snapshot {
 public:
  /// `written` has the names of the variables that runs may change.
  Snapshot(Splitter& threads, std::set<std::string> written)
      : threads_(threads), written_(std::move(written)) {}

  /// What `copy` would take.
  [[nodiscard]] std::size_t bytes_of(Checkpoint& state) const;

  /// Keeps a copy of what runs may change, in the last one's memory unless a save is reading that.
  /// To share a variable's buffer instead would make its next update take another from the devices.
  /// If it throws, none is kept.
  void copy(Checkpoint state);
  /// For when no run is to follow.
  void share(Checkpoint state);
  void drop() noexcept;

  /// Null if there is none.
  [[nodiscard]] std::shared_ptr<const Checkpoint> get() const;

 private:
  [[nodiscard]] std::vector<Tensor*> changing_tensors(Checkpoint& state) const;

  Splitter& threads_;
  std::set<std::string> written_;
  mutable std::mutex mutex_;
  std::shared_ptr<Checkpoint> kept_;
};

}  // namespace rondo
