#include "program_trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "evaluator.hpp"
#include "program_file.hpp"
#include "rondo/program.hpp"
#include "runtime/engine.hpp"
#include "violation.hpp"
#include "waits.hpp"

namespace rondo::stress {
namespace {

// Graphs that run together take no turns, so what one reads of another's variable is not fixed.
bool shares_variables(const Scenario& scenario, const std::vector<Action>& together) {
  std::map<std::size_t, const Action*> users;
  for (const Action& submission : together) {
    for (const Operation& node : scenario.graphs[submission.graph]) {
      if (is_state(node.op) &&
          users.try_emplace(node.variable, &submission).first->second != &submission)
        return true;
    }
  }
  return false;
}

struct Forecast {
  /// Whether some step would wait for ever, if those before it had ended.
  bool is_stuck = false;
  bool must_fail = false;
  std::set<Code> possible_errors;
};

Forecast forecast(const Ledger& ledger, const Evaluation& evaluation, bool is_stuck) {
  Forecast result{is_stuck, is_stuck || std::ranges::any_of(evaluation.values, std::logical_not{})};
  if (is_stuck) result.possible_errors.insert(Code::deadlock);
  if (std::ranges::count(evaluation.mismatched, true) > 0)
    result.possible_errors.insert(Code::invalid_argument);
  for (const Cell& cell : ledger.cells()) {
    if (cell.node->timeout) result.possible_errors.insert(Code::deadline_exceeded);
    if (cell.node->op == Op::trap) result.possible_errors.insert(Code::failed_precondition);
  }
  return result;
}

void check_outputs(const Ledger& ledger, const Evaluation& evaluation,
                   const ProgramResult& result) {
  std::size_t outputs = 0;
  for (std::size_t index = 0; index < ledger.cells().size(); ++index) {
    const Cell& cell = ledger.cells()[index];
    if (!cell.node->is_output) continue;
    if (cell.rank == 0 && ++outputs > result.outputs.size())
      throw Violation("wrong program result", "it has too few outputs");
    const NamedOutput& output = result.outputs[outputs - 1];
    if (const auto wrong =
            difference(*evaluation.values[index], output.components.at(cell.rank).tensor))
      throw Violation("wrong program result",
                      fmt::format("{} on cpu:{}: {}", output.name, cell.device, *wrong));
  }
}

}  // namespace

void check_as_program(const Scenario& scenario, const Setting& setting, Coverage& coverage) {
  Ledger ledger(scenario);
  bool is_stuck = false;
  for (const std::vector<Action>& together : submissions_by_step(scenario)) {
    if (shares_variables(scenario, together)) return;
    for (const Action& submission : together) ledger.submit(submission);
    is_stuck = is_stuck || std::ranges::count(runs_that_can_end(ledger), false) > 0;
  }
  if (ledger.runs().empty()) return;
  const Evaluation evaluation = evaluate(ledger);
  const Forecast expected = forecast(ledger, evaluation, is_stuck);

  std::optional<Program> program;
  try {
    program = Program::parse(program_text(scenario));
    if (expected.is_stuck) throw Violation("missed deadlock", "the program passed its checks");
    Runtime runtime = Engine::wrap(start_engine(scenario, setting, {}));
    const ProgramResult result = program->run(runtime).get();
    if (expected.must_fail) throw Violation("false program success", "some node can have no value");
    check_outputs(ledger, evaluation, result);
    coverage.count(Section::programs, "succeeded");
  } catch (const Error& error) {
    // The load also finds members that disagree in a step that a run would never get to.
    const bool is_beyond_reach = !program && expected.must_fail &&
                                 error.code() == Code::invalid_argument &&
                                 error.status().message().find(": key \"") != std::string::npos;
    if (!expected.possible_errors.contains(error.code()) && !is_beyond_reach)
      throw Violation("unexplained program failure",
                      fmt::format("{}: {}", name_of(error.code()), error.what()));
    coverage.count(Section::programs, program                          ? "failed as it ran"
                                      : error.code() == Code::deadlock ? "refused as a deadlock"
                                                                       : "refused as a mismatch");
  }
}

}  // namespace rondo::stress
