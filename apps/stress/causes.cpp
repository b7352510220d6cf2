#include "causes.hpp"

#include <fmt/core.h>

#include "waits.hpp"

namespace rondo::stress {
namespace {

using Causes = std::vector<Cause>;

// A runtime numbers its runs from 0, as the ledger does.
void add_hosts_causes(const RunEntry& run, std::size_t number, Causes& causes) {
  const auto of_run = [&](std::string_view words) {
    return fmt::format("run {} of graph \"{}\" {}", number, graph_name(run.submission.graph),
                       words);
  };
  if (run.was_cancelled) causes.push_back({"cancelled", Code::cancelled, of_run("was cancelled")});
  if (run.outcome && run.outcome->was_past_deadline)
    causes.push_back({"deadline", Code::deadline_exceeded, of_run("passed its deadline")});
  if (run.was_squeezed)
    causes.push_back({"out of memory", Code::resource_exhausted, "memory limit"});
  if (run.was_shut_down) causes.push_back({"shutdown", Code::cancelled, "shutting down"});
  if (run.submission.kind == Action::Kind::submit_unfed)
    causes.push_back({"refused", Code::invalid_argument, "it is not fed"});
}

void add_instances_causes(const Ledger& ledger, const Evaluation& evaluation, const Cell& cell,
                          Causes& causes) {
  const LedgerInstance& ledger_instance = ledger.instances()[cell.instance];
  const auto key = [&] {
    return fmt::format("key \"{}\"", ledger.scenario().keys[*cell.node->key].name);
  };
  if (evaluation.mismatched[cell.instance])
    causes.push_back({"mismatch", Code::invalid_argument, key()});
  if (ledger_instance.was_reset) causes.push_back({"reset", Code::cancelled, "was reset"});
  for (const auto& member : ledger_instance.cells) {
    if (member && ledger.cells()[*member].node->timeout)
      causes.push_back({"timeout", Code::deadline_exceeded, "s has passed: " + key()});
  }
}

}  // namespace

std::vector<Causes> possible_causes(const Ledger& ledger, const Evaluation& evaluation) {
  const std::vector<bool> held = runs_held_by_cycles(ledger);
  std::vector<Causes> causes(ledger.runs().size());
  for (std::size_t run = 0; run < causes.size(); ++run) {
    add_hosts_causes(ledger.runs()[run], run, causes[run]);
    if (held[run]) causes[run].push_back({"deadlock", Code::deadlock, "would wait for ever"});
  }
  for (std::size_t index = 0; index < ledger.cells().size(); ++index) {
    const Cell& cell = ledger.cells()[index];
    const Operation& node = *cell.node;
    Causes& own = causes[cell.run];
    if (ledger.springs(cell))
      own.push_back({"failed kernel", Code::failed_precondition, trap_message(node)});
    if (evaluation.finds_uneven[index]) {
      own.push_back({"uneven variable", Code::failed_precondition,
                     variable_name(node.variable) + "\" was updated on only some"});
    }
    if (evaluation.finds_torn[index]) {
      own.push_back({"torn variable", Code::failed_precondition,
                     variable_name(node.variable) + "\" was updated by a run that failed before"});
    }
    if (node.key) add_instances_causes(ledger, evaluation, cell, own);
  }
  return causes;
}

}  // namespace rondo::stress
