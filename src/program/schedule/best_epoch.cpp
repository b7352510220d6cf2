#include "program/schedule/best_epoch.hpp"

#include <cmath>

#include "files/safetensors.hpp"

namespace rondo {
namespace {

bool is_improvement(const Monitor& monitor, const BestSoFar& best, double value) {
  if (best.epoch == 0) return !std::isnan(value);
  return (monitor.is_higher_better ? value - best.value : best.value - value) > monitor.min_delta;
}

bool ends_with_best(const ScheduleStrand& strand, const StrandPosition& position) {
  return strand.monitor && strand.monitor->keeps_best && position.is_done &&
         best_epoch_at(position) > 0;
}

}  // namespace

bool judge_epoch(const Monitor& monitor, double value, bool is_cut_short,
                 StrandPosition& position) {
  if (!is_improvement(monitor, position.best, value)) return false;
  if (is_cut_short) {
    position.best.is_beaten_by_last = true;
    return false;
  }
  position.best = {position.round, value};
  return true;
}

bool is_out_of_patience(const ScheduleStrand& strand, const StrandPosition& position) {
  return strand.monitor && strand.monitor->patience &&
         position.round - best_epoch_at(position) >= *strand.monitor->patience;
}

std::int64_t best_epoch_at(const StrandPosition& position) {
  return position.best.is_beaten_by_last ? position.round : position.best.epoch;
}

bool goes_back(const ScheduleStrand& strand, const StrandPosition& position) {
  return ends_with_best(strand, position) && best_epoch_at(position) != position.round;
}

void choose_results(const ScheduleStrand& strand, const StrandPosition& position,
                    std::span<GraphRunner> graphs) {
  const KeptEpoch kept{ends_with_best(strand, position) ? best_epoch_at(position) : 0,
                       goes_back(strand, position)};
  for (std::size_t index = 0; index < strand.graphs.size(); ++index) {
    if (position.runs[index] > 0) graphs[strand.graphs[index]].set_kept_epoch(kept);
  }
}

std::string describe_rule(const Monitor& monitor) {
  return fmt::format("{} the {} {}", monitor.keeps_best ? "keep" : "watch for",
                     monitor.is_higher_better ? "highest" : "lowest",
                     escape_tensor_name(monitor.name));
}

}  // namespace rondo
