// What a strand's monitor makes of its epochs: which is the best, when to stop, and whether to go
// back. All of it follows from the strand's position, so every process decides alike, and so does a
// job that is resumed.
#pragma once

#include <span>
#include <string>

#include "program/schedule/strand_runner.hpp"

namespace rondo {

/// For a position at the end of an epoch, in which the monitored metric was `value`. Gives whether
/// that epoch is now `position.best.epoch`.
bool judge_epoch(const Monitor& monitor, double value, bool is_cut_short, StrandPosition& position);

/// For a position at the end of an epoch.
[[nodiscard]] bool is_out_of_patience(const ScheduleStrand& strand, const StrandPosition& position);

/// From 1, and 0 if there is none.
[[nodiscard]] std::int64_t best_epoch_at(const StrandPosition& position);

/// Whether the strand has ended, and keeps an epoch before its last.
[[nodiscard]] bool goes_back(const ScheduleStrand& strand, const StrandPosition& position);

/// Tells the graphs that have run in the strand which epoch's results they are to report.
void choose_results(const ScheduleStrand& strand, const StrandPosition& position,
                    std::span<GraphRunner> graphs);

/// What must not change on resume, as `keep the lowest valid_loss`.
[[nodiscard]] std::string describe_rule(const Monitor& monitor);

}  // namespace rondo
