#include "replicas/verdicts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "violation.hpp"

namespace rondo::stress {
namespace {

bool says(const Status& error, Code code, std::string_view words) {
  return error.code() == code && error.message().find(words) != std::string::npos;
}

// A call may also fail because the culprit dropped its futures as it left.
bool is_caused_by(const Status& error, Fault fault) {
  const bool is_injected = says(error, Code::unavailable, injected_message);
  switch (fault) {
    case Fault::none:
      return false;
    case Fault::other_dtype:
    case Fault::other_shape:
      return says(error, Code::invalid_argument, " gives ");
    case Fault::other_call:
      return says(error, Code::invalid_argument, "calls Barrier");
    case Fault::strided:
      return says(error, Code::invalid_argument, "strided");
    case Fault::overlap:
      return says(error, Code::invalid_argument, "overlaps");
    case Fault::wrong_size:
      return says(error, Code::invalid_argument, "its output is");
    case Fault::drop:
    case Fault::cancel:
      return says(error, Code::cancelled, "cancelled or dropped");
    case Fault::timeout:
      return says(error, Code::deadline_exceeded, "timeout");
    case Fault::abort:
      return is_injected;
    case Fault::raise:
      return is_injected || says(error, Code::cancelled, "by an exception");
    case Fault::shutdown:
      return says(error, Code::cancelled, "shutting down") ||
             says(error, Code::failed_precondition, "has shut down");
    case Fault::early_return:
      return says(error, Code::failed_precondition, "has returned") ||
             says(error, Code::cancelled, "cancelled or dropped");
    case Fault::deadlock:
      return says(error, Code::deadlock, "for ever");
    case Fault::cancel_replicate:
    case Fault::drop_replicate:
      break;
  }
  return says(error, Code::cancelled, "the replicas were cancelled");
}

// A throw drops the culprit's futures before the team is stopped. Meanwhile that error skips its
// peers' callbacks, whose calls are then really missed.
bool follows_from_callbacks(const Status& error, const Step& step) {
  const auto has_callback = [](const Collective& collective) {
    return std::ranges::any_of(collective.parts, [](const Part& part) { return !!part.after; });
  };
  return step.fault == Fault::raise && std::ranges::any_of(step.collectives, has_callback) &&
         (is_caused_by(error, Fault::early_return) ||
          (step.is_on_fibers && is_caused_by(error, Fault::deadlock)));
}

bool must_fail(const Step& step, std::size_t collective) {
  if (step.fault == Fault::drop || step.fault == Fault::cancel)
    return collective == step.victim && step.straggler;
  if (collective == step.fresh_start) return false;
  if (step.is_essential(collective)) return true;
  const auto offence = std::ranges::find(step.moves, Move::Kind::offend, &Move::kind);
  return offence != step.moves.end() && step.collectives[collective].participant_of(step.culprit) &&
         std::none_of(step.moves.begin(), offence, [&](const Move& move) {
           return move.device == step.culprit && move.collective == collective;
         });
}

void count_success(const Step& step, const Collective& collective, std::size_t participant,
                   Coverage& coverage) {
  const auto count_if = [&](bool holds, std::string_view name) {
    if (holds) coverage.count(Section::replica_calls, name);
  };
  const Part& part = collective.parts[participant];
  count_if(true, op_name(collective.node.op));
  count_if(true, name_of(part.form));
  count_if(part.form != Form::graph, step.is_on_fibers ? "on a fiber" : "attached");
  count_if(part.after.has_value(), "from a callback");
  count_if(collective.node.id == step.fresh_start, "attached anew after an abort");
  count_if(collective.group != step.team, "in another group");
  count_if(collective.pieces.size() > 1, "in many parts");
  count_if(collective.is_uneven, "with lengths");
  count_if(collective.node.terms.algorithm == "ring", "ring");
  count_if(collective.node.rows[participant] == 0, "empty");
  count_if(collective.node.rows[participant] != collective.node.rows[0], "ragged");
}

void judge_collective(const Performance& performance, std::size_t index, Coverage& coverage) {
  const Step& step = performance.step();
  const bool is_exposed =
      spoils_step(step.fault) ? index != step.fresh_start : index == step.victim;
  const Fault fault = is_exposed ? step.fault : Fault::none;
  const RankCall* first = nullptr;
  for (std::size_t participant = 0; participant < performance.rank_calls()[index].size();
       ++participant) {
    const RankCall& rank_call = performance.rank_calls()[index][participant];
    rank_call.check_result();
    if (!rank_call.outcome()) continue;
    const Status& outcome = *rank_call.outcome();
    if (outcome.ok() && must_fail(step, index))
      throw Violation("missing error", rank_call.name() + " succeeded");
    if (!outcome.ok() && !is_caused_by(outcome, fault) &&
        !(is_exposed && follows_from_callbacks(outcome, step))) {
      throw Violation(outcome.code() == Code::deadlock ? "false deadlock" : "unexpected error",
                      fmt::format("{}: {}", rank_call.name(), outcome.message()));
    }
    if (first == nullptr) first = &rank_call;
    if (first->outcome()->ok() != outcome.ok()) {
      throw Violation("split outcome", fmt::format("only one of {} and {} succeeded", first->name(),
                                                   rank_call.name()));
    }
    coverage.count(Section::replica_outcomes, outcome.ok() ? "succeeded" : name_of(fault));
    if (outcome.ok()) count_success(step, step.collectives[index], participant, coverage);
  }
}

// The replicas look at their errors and throw none, so only a stop fails the whole.
void judge_replicate(const Status& outcome, Fault fault) {
  const bool stops = spoils_step(fault) && fault != Fault::early_return && fault != Fault::deadlock;
  if (stops && outcome.ok()) throw Violation("missing error", "replicate succeeded");
  if (!outcome.ok() &&
      !(stops && is_caused_by(outcome, fault == Fault::raise ? Fault::abort : fault)))
    throw Violation("unexpected error", "replicate: " + outcome.message());
}

}  // namespace

void judge(const Performance& performance, Coverage& coverage) {
  const Step& step = performance.step();
  coverage.count(Section::replica_faults, name_of(step.fault));
  if (performance.outcome()) judge_replicate(*performance.outcome(), step.fault);
  for (std::size_t index = 0; index < step.collectives.size(); ++index)
    judge_collective(performance, index, coverage);
}

}  // namespace rondo::stress
