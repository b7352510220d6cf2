#include "checker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "causes.hpp"
#include "violation.hpp"
#include "waits.hpp"

namespace rondo::stress {
namespace {

void check_values(const Ledger& ledger, const Evaluation& evaluation, std::size_t index) {
  const RunEntry& run = ledger.runs()[index];
  std::vector<const Component*> components;
  for (const auto& output : run.outcome->outputs) {
    for (const Component& component : output) components.push_back(&component);
  }
  auto next = components.begin();
  for (std::size_t place = run.first_cell; place < run.end_cell; ++place) {
    const Cell& cell = ledger.cells()[place];
    const auto violation = [&](std::string_view kind, std::string_view detail) {
      return Violation(
          kind, fmt::format("{}: {} \"{}\" on cpu:{}: {}", ledger.name_of(index),
                            op_name(cell.node->op), node_name(cell.node->id), cell.device, detail));
    };
    if (!evaluation.values[place]) throw violation("false success", "it can have no value");
    if (!cell.node->is_output) continue;
    if (next == components.end() || (*next)->device != cpu(cell.device))
      throw violation("wrong result", "it is not among the outputs");
    if (const auto wrong = difference(*evaluation.values[place], (*next++)->tensor))
      throw violation("wrong result", *wrong);
  }
}

// The message without what the run adds about its own variables.
std::string_view first_cause(const RunEntry& run) {
  const std::string_view message = run.outcome->status.message();
  return message.substr(0, message.rfind(" (the run had changed"));
}

// By cell: whether it had ended before its run failed, as all have that a trap which sprang waited
// for. Such a cell cannot pass the failure on: a value that was sent stays sent.
std::vector<bool> ended_before_failure(const Ledger& ledger) {
  std::vector<bool> has_ended(ledger.cells().size());
  for (std::size_t index = has_ended.size(); index-- > 0;) {
    const Cell& cell = ledger.cells()[index];
    const RunEntry& run = ledger.runs()[cell.run];
    const bool is_cause = ledger.springs(cell) &&
                          first_cause(run).find(trap_message(*cell.node)) != std::string::npos;
    if (!is_cause && !has_ended[index]) continue;
    for (const std::size_t needed : cell.needs) has_ended[needed] = true;
  }
  return has_ended;
}

// Gives whether `failed` passed its cause on to a partner whose failure had no explanation yet.
bool explain_partners(const Ledger& ledger, std::size_t failed, const std::vector<bool>& has_ended,
                      std::vector<bool>& explained) {
  const RunEntry& run = ledger.runs()[failed];
  bool found = false;
  for (std::size_t index = run.first_cell; index < run.end_cell; ++index) {
    const Cell& cell = ledger.cells()[index];
    if (!cell.node->key || has_ended[index]) continue;
    for (const auto& member : ledger.instances()[cell.instance].cells) {
      if (!member) continue;
      const std::size_t partner = ledger.cells()[*member].run;
      const RunEntry& other = ledger.runs()[partner];
      if (explained[partner] || other.outcome->status.code() != run.outcome->status.code() ||
          first_cause(other) != first_cause(run)) {
        continue;
      }
      explained[partner] = found = true;
    }
  }
  return found;
}

void check_failures(const Ledger& ledger, const Evaluation& evaluation, Coverage& coverage) {
  const auto runs = ledger.runs();
  const auto causes = possible_causes(ledger, evaluation);
  std::vector<bool> explained(runs.size());
  for (std::size_t run = 0; run < runs.size(); ++run) {
    const auto cause = std::ranges::find_if(
        causes[run], [&](const Cause& each) { return each.explains(runs[run].outcome->status); });
    explained[run] = cause != causes[run].end();
    if (runs[run].has_failed())
      coverage.count(Section::outcomes, explained[run] ? cause->name : "a partner's cause");
  }
  const std::vector<bool> has_ended = ended_before_failure(ledger);
  for (bool found = true; found;) {
    found = false;
    for (std::size_t run = 0; run < runs.size(); ++run)
      found = (explained[run] && explain_partners(ledger, run, has_ended, explained)) || found;
  }
  for (std::size_t run = 0; run < runs.size(); ++run) {
    const Status& status = runs[run].outcome->status;
    if (status.ok() || (explained[run] && !runs[run].submission.must_succeed)) continue;
    throw Violation(
        explained[run]                    ? "failed clean step"
        : status.code() == Code::deadlock ? "false deadlock"
                                          : "unexplained failure",
        fmt::format("{}: {}: {}", ledger.name_of(run), name_of(status.code()), status.message()));
  }
}

}  // namespace

void check_outcomes(const Ledger& ledger, Coverage& coverage) {
  const Evaluation evaluation = evaluate(ledger);
  const std::vector<bool> can_end = runs_that_can_end(ledger);
  for (std::size_t run = 0; run < ledger.runs().size(); ++run) {
    if (ledger.runs()[run].has_failed()) continue;
    check_values(ledger, evaluation, run);
    if (!can_end[run])
      throw Violation("false success",
                      ledger.name_of(run) + " ended, though it had to wait for ever");
    coverage.count(Section::outcomes, "succeeded");
  }
  if (std::ranges::any_of(ledger.runs(), &RunEntry::has_failed))
    check_failures(ledger, evaluation, coverage);
  coverage.count_operations(ledger);
}

}  // namespace rondo::stress
