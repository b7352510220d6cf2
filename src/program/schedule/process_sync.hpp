// What the processes of one run of a program tell each other, apart from its runs: that they have
// the same program, that one of them has stopped, and the result.
#pragma once

#include <functional>
#include <string>

#include "program/definition.hpp"
#include "rondo/program.hpp"
#include "runtime/process/cluster.hpp"

namespace rondo {

/// Every process makes these in one order. With one process, each call is over at once.
class ProcessSync {
 public:
  explicit ProcessSync(Cluster& cluster);

  /// Sets this run of the program apart from all others.
  [[nodiscard]] std::uint64_t scope() const noexcept { return scope_; }

  /// Fails alike in all, unless each has prepared the same program and read the same `contents`.
  /// `start` sums up its data, and how it saves. Gives what any has read.
  [[nodiscard]] Future<Contents> begin(const ProgramDefinition& program, const Status& prepared,
                                       const std::string& start, const Contents& contents);

  /// From here `conclude` must follow. `on_stop` hears that another process has failed or is lost.
  void watch(std::function<void(const Status&)> on_stop);

  /// Gives one failure to all, or else the result with every process's components. It must not be
  /// cancelled.
  [[nodiscard]] Future<ProgramResult> conclude(const Status& outcome, ProgramResult own);

 private:
  Cluster& cluster_;
  std::uint64_t scope_;
  std::shared_ptr<Gathering> ending_;
};

}  // namespace rondo
