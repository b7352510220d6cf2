#include "program/schedule/strand_runner.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "program/schedule/best_epoch.hpp"

namespace rondo {
namespace {

constexpr std::chrono::milliseconds report_interval{100};

}  // namespace

StrandRunner::StrandRunner(const ScheduleStrand& strand, StrandPosition from,
                           std::span<GraphRunner> graphs, const Report& report)
    : strand_(strand), graphs_(graphs), report_(report), at_(std::move(from)) {
  for (const std::size_t index : strand.graphs) {
    GraphRunner& runner = graphs[index];
    std::int64_t planned = strand.rounds;
    if (strand.by_epoch) {
      const bool endless = __builtin_mul_overflow(strand.rounds, runner.runs_an_epoch(), &planned);
      const std::int64_t first_batch =
          (runner.runs() - at_.runs[members_.size()]) % runner.runs_an_epoch();
      planned = endless ? std::numeric_limits<std::int64_t>::max() : planned - first_batch;
    }
    members_.push_back({&runner, planned});
  }
}

Future<Outputs> StrandRunner::start(StartRun launch) {
  const Member& member = members_[at_.turn];
  const auto fraction =
      static_cast<double>(at_.runs[at_.turn]) / static_cast<double>(member.planned_runs);
  return member.runner->start(launch, fraction);
}

void StrandRunner::finish(const Future<Outputs>& run) {
  GraphRunner& runner = *members_[at_.turn].runner;
  const Clock::time_point now = Clock::now();
  runner.finish(run, now - std::exchange(latest_, now));
  ++at_.runs[at_.turn];

  const bool turn_ended =
      !strand_.by_epoch || runner.batch() == 0 || (at_.turn == 0 && out_of_steps());
  const bool round_ended = turn_ended && ++at_.turn == members_.size();
  const std::int64_t round = at_.round;
  if (round_ended) end_round(run);
  const bool epoch_ended = round_ended && strand_.by_epoch;
  if (report_ && (epoch_ended || at_.is_done || now - reported_ >= report_interval)) {
    report_(progress(round, epoch_ended));
    reported_ = now;
  }
  // The report above is of the last epoch, and later ones are of the best.
  if (at_.is_done && strand_.monitor) choose_results(strand_, at_, graphs_);
}

void StrandRunner::end_round(const Future<Outputs>& run) {
  at_.turn = 0;
  at_.is_done = ++at_.round == strand_.rounds || out_of_steps();
  if (strand_.monitor) judge_round(*strand_.monitor);
  if (!strand_.until) return;
  if (condition_holds(run.get())) {
    at_.is_done = true;
    at_.is_met = true;
  } else if (at_.is_done) {
    fail(Code::failed_precondition, "{}: it is still false after {}", strand_.until->subject,
         counted(static_cast<std::size_t>(at_.round), "run"));
  }
}

void StrandRunner::judge_round(const Monitor& monitor) {
  const bool is_cut_short = members_.front().runner->batch() != 0;
  const bool is_best =
      judge_epoch(monitor, graphs_[monitor.graph].metric(monitor.metric), is_cut_short, at_);
  at_.is_done = at_.is_done || is_out_of_patience(strand_, at_);
  if (is_best) {
    for (const Member& member : members_) member.runner->keep_as_best();
  }
  if (monitor.kept.empty()) return;
  if (is_best) due_copy_ = &*monitor.keeping;
  if (goes_back(strand_, at_)) due_copy_ = &*monitor.swapping;
}

BestEpoch StrandRunner::best_epoch(const Monitor& monitor) const {
  BestEpoch best{
      .metric = monitor.name, .epoch = best_epoch_at(at_), .is_kept = monitor.keeps_best};
  if (best.epoch == 0) return best;
  for (const Member& member : members_) {
    at_.best.is_beaten_by_last ? member.runner->report_metrics(best.metrics)
                               : member.runner->report_best_metrics(best.metrics);
  }
  return best;
}

bool StrandRunner::condition_holds(const Outputs& outputs) const {
  const std::vector<Component>& parts = outputs[strand_.until->output];
  const auto value_of = [&](const Component& part) {
    if (part.tensor.shape().rank() != 0) {
      refuse("{}: it must be a bool scalar, not {}", strand_.until->subject,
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
         strand_.until->subject, at_.round, first, to_string(parts.front().device), !first,
         to_string(part.device));
  }
  return first;
}

Progress StrandRunner::progress(std::int64_t round, bool epoch_ended) const {
  const Member& first = members_.front();
  Progress progress{
      .graph = first.runner->graph().name,
      .step = at_.runs[0],
      .steps = std::min(first.planned_runs, strand_.steps.value_or(first.planned_runs)),
      .epoch = strand_.by_epoch ? round + 1 : 0,
      .epochs = strand_.by_epoch ? strand_.rounds : 0,
      .epoch_ended = epoch_ended,
      .entry_ended = at_.is_done,
      .samples_per_second = first.runner->epoch_throughput().samples_per_second()};
  progress.seconds_left =
      std::chrono::duration<double>(latest_ - started_).count() *
      static_cast<double>(progress.steps - progress.step) /
      static_cast<double>(std::max<std::int64_t>(progress.step - resumed_steps_, 1));
  for (const Member& member : members_) member.runner->report_metrics(progress.metrics);
  if (!strand_.monitor) return progress;
  progress.best = best_epoch(*strand_.monitor);
  progress.stopped_early = at_.is_done && at_.round < strand_.rounds && !out_of_steps();
  return progress;
}

}  // namespace rondo
