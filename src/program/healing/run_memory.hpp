// What one process carries from one run of a program to the next, when its job has lost a process
// or gained one, and so goes on in a new runtime.
#pragma once

#include <chrono>
#include <stop_token>
#include <vector>

#include "cluster/spread.hpp"
#include "program/healing/holdings.hpp"
#include "program/schedule/dataset.hpp"

namespace rondo {

/// The memory serves one program, and one run of it at a time.
struct RunMemory {
  /// For when all the processes have what they need to start.
  void begin(const Spread& spread, Holdings start) {
    has_begun = true;
    was_first = spread.process() == 0;
    holdings = std::move(start);
    const std::span<const Device> own = spread.devices_of(spread.process());
    devices.assign(own.begin(), own.end());
  }

  /// A request makes the run pause, and end with a loss, so that a newcomer can be let in.
  std::stop_token regroup{};
  /// If not, the run takes no snapshots for the sake of healing.
  bool can_outlive_loss = true;
  /// The checkpoint's, so that no other job can take the path between two runs.
  std::shared_ptr<const void> lock{};
  LoadedDatasets datasets{};
  Holdings holdings{};
  /// Whether the program has ever started, and whether that was from a checkpoint.
  bool has_begun = false;
  bool was_resumed = false;
  /// Whether this was process 0 when the program started last.
  bool was_first = false;
  /// This process's devices, when the program started last.
  std::vector<Device> devices{};
  std::chrono::steady_clock::time_point first_start = std::chrono::steady_clock::now();
};

/// A job that has work to save goes on loading after a request to stop.
inline std::stop_token stop_of_loading(const ProgramRunOptions& options, const RunMemory* memory) {
  return options.checkpoint && memory != nullptr && memory->has_begun ? std::stop_token()
                                                                      : options.stop;
}

}  // namespace rondo
