#include "program/lane_runner.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace rondo {
namespace {

constexpr std::chrono::milliseconds report_interval{100};

}  // namespace

LaneRunner::LaneRunner(const Lane& lane, std::span<GraphRunner> graphs, const Report& report)
    : lane_(lane), report_(report), done_(lane.is_skipped()) {
  for (const std::size_t index : lane.graphs) {
    GraphRunner& runner = graphs[index];
    std::int64_t planned = lane.rounds;
    if (lane.by_epoch) {
      const bool endless = __builtin_mul_overflow(lane.rounds, runner.runs_an_epoch(), &planned);
      planned = endless ? std::numeric_limits<std::int64_t>::max() : planned - runner.batch();
    }
    members_.push_back({&runner, runner.runs(), planned});
  }
}

Future<Outputs> LaneRunner::start(Launch launch) {
  const Member& member = members_[turn_];
  const auto fraction =
      static_cast<double>(member.runs()) / static_cast<double>(member.planned_runs);
  return member.runner->start(launch, fraction);
}

void LaneRunner::finish(const Future<Outputs>& run) {
  GraphRunner& runner = *members_[turn_].runner;
  const Clock::time_point now = Clock::now();
  runner.finish(run, now - std::exchange(latest_, now));

  const bool turn_ended = !lane_.by_epoch || runner.batch() == 0 || (turn_ == 0 && out_of_steps());
  const bool round_ended = turn_ended && ++turn_ == members_.size();
  const bool epoch_ended = round_ended && lane_.by_epoch;
  if (report_ && (epoch_ended || now - reported_ >= report_interval)) {
    report_(progress(epoch_ended));
    reported_ = now;
  }
  if (!round_ended) return;

  turn_ = 0;
  done_ = ++round_ == lane_.rounds || out_of_steps();
  if (!lane_.until) return;
  if (condition_holds(run.get())) {
    done_ = true;
  } else if (done_) {
    fail(Code::failed_precondition, "{}: it is still false after {}", lane_.until->subject,
         counted(static_cast<std::size_t>(round_), "run"));
  }
}

bool LaneRunner::condition_holds(const Outputs& outputs) const {
  const std::vector<Component>& parts = outputs[lane_.until->output];
  const auto value_of = [&](const Component& part) {
    if (part.tensor.shape().rank() != 0) {
      refuse("{}: it must be a bool scalar, not {}", lane_.until->subject,
             to_string(part.tensor.type()));
    }
    return part.tensor.elements<bool>()[0];
  };
  const bool first = value_of(parts.front());
  for (const Component& part : parts) {
    if (value_of(part) == first) continue;
    fail(Code::failed_precondition,
         "{}: its components disagree after run {}: {} on {}, {} on {}; use AllReduce to make "
         "them agree",
         lane_.until->subject, round_, first, to_string(parts.front().device), !first,
         to_string(part.device));
  }
  return first;
}

Progress LaneRunner::progress(bool epoch_ended) const {
  const Member& first = members_.front();
  Progress progress{.graph = first.runner->graph().name,
                    .step = first.runs(),
                    .steps = std::min(first.planned_runs, lane_.steps.value_or(first.planned_runs)),
                    .epoch = lane_.by_epoch ? round_ + 1 : 0,
                    .epochs = lane_.by_epoch ? lane_.rounds : 0,
                    .epoch_ended = epoch_ended,
                    .samples_per_second = first.runner->epoch_throughput().samples_per_second()};
  progress.seconds_left = std::chrono::duration<double>(latest_ - started_).count() *
                          static_cast<double>(progress.steps - progress.step) /
                          static_cast<double>(progress.step);
  for (const Member& member : members_) member.runner->report_metrics(progress.metrics);
  return progress;
}

}  // namespace rondo
