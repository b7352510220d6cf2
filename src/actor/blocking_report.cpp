#include "actor/blocking_report.hpp"

#include <utility>

namespace rondo {

void BlockingReport::note(const CarrierSample& sample, Instant now, Duration limit,
                          const Group& devices, const Logger& logger) {
  const bool is_new = std::exchange(turn_, sample.turn) != sample.turn || sample.turn == 0;
  if (!is_new && now - period_start_ < limit) return;
  const Duration computed =
      sample.processor_time - std::exchange(processor_time_, sample.processor_time);
  // A loop that sleeps and polls still uses some percent.
  const bool is_blocked = computed < (now - std::exchange(period_start_, now)) / 10;
  if (is_new) turn_seen_ = now;
  if (is_new || (!is_blocked && !sample.others_wait)) return;
  logger.write(
      LogLevel::warning,
      "the replica on {} has {} its thread for {:.3g} s{}. Replicas share threads, and take "
      "turns only at a future's wait or a yield; use those in place of a mutex, a latch or "
      "a sleep, or attach threads of your own",
      to_string(devices[sample.device]), is_blocked ? "blocked" : "kept",
      to_seconds(now - turn_seen_),
      sample.others_wait ? ", while other replicas wait for that thread" : "");
}

}  // namespace rondo
