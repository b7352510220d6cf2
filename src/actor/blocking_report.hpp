// Reporting a replica that keeps its thread. Fibers take turns only when one waits for a future, so
// one that blocks in a mutex, a latch or a read holds up the others, and no collective can tell.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/logger.hpp"
#include "core/time.hpp"
#include "rondo/device.hpp"

namespace rondo {

/// What one of the replicas' threads is doing.
struct CarrierSample {
  /// Differs for each turn that a fiber takes. 0 between turns.
  std::uint64_t turn = 0;
  /// The place among the runtime's devices of the replica whose turn it is.
  std::size_t device = 0;
  bool others_wait = false;
  Duration processor_time{};
};

/// Follows the samples of one thread.
class BlockingReport {
 public:
  /// Warns each time that one turn has lasted another `limit`, unless the replica is computing and
  /// no other wants the thread.
  void note(const CarrierSample& sample, Instant now, Duration limit, const Group& devices,
            const Logger& logger);

 private:
  std::uint64_t turn_ = 0;
  Instant turn_seen_;
  Instant period_start_;
  Duration processor_time_{};
};

}  // namespace rondo
