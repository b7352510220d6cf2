#include "program_trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "causes.hpp"
#include "processes/fanouts.hpp"
#include "processes/world.hpp"
#include "program/schedule/execution.hpp"
#include "program_file.hpp"
#include "rondo/program.hpp"
#include "violation.hpp"
#include "waits.hpp"

namespace rondo::stress {
namespace {

using Stop = ProgramPlan::Stop;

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
  Ledger ledger;
  /// The last run of each graph of the file, in order.
  std::vector<std::size_t> last_runs;
  /// The first step that would wait for ever, if those before it had ended.
  std::optional<std::size_t> stuck_entry;
  Evaluation evaluation;

  [[nodiscard]] bool must_fail() const {
    return stuck_entry || std::ranges::any_of(evaluation.values, std::logical_not{});
  }
};

std::optional<Forecast> make_forecast(const Scenario& scenario) {
  Forecast forecast{Ledger(scenario)};
  Ledger& ledger = forecast.ledger;
  std::size_t entry = 0;
  for (const std::vector<Action>& together : submissions_by_step(scenario)) {
    if (shares_variables(scenario, together)) return std::nullopt;
    for (const Action& submission : together) {
      ledger.submit(submission);
      for (int again = 1; again < scenario.program.repeat_of(&submission == together.data());
           ++again)
        ledger.submit(submission, ledger.runs().size() - 1);
      forecast.last_runs.push_back(ledger.runs().size() - 1);
    }
    if (!forecast.stuck_entry && std::ranges::count(runs_that_can_end(ledger), false) > 0)
      forecast.stuck_entry = entry;
    ++entry;
  }
  if (ledger.runs().empty()) return std::nullopt;
  forecast.evaluation = evaluate(ledger);
  return forecast;
}

Violation unexplained(const Status& status) {
  return {"unexplained program failure",
          fmt::format("{}: {}", name_of(status.code()), status.message())};
}

// Gives nothing if the program is rightly refused.
std::optional<Program> load(const Forecast& forecast, Coverage& coverage) try {
  const Scenario& scenario = forecast.ledger.scenario();
  Program program = Program::parse(program_text(scenario, forecast.stuck_entry));
  if (forecast.stuck_entry && !scenario.program.uses_until)
    throw Violation("missed deadlock", "the program passed its checks");
  return program;
} catch (const Error& error) {
  const bool is_deadlock = error.code() == Code::deadlock && forecast.stuck_entry;
  // The load also finds members that disagree in a step that a run would never get to, and that the
  // evaluator therefore does not.
  const bool is_mismatch = error.code() == Code::invalid_argument && forecast.must_fail() &&
                           error.status().message().find(": key \"") != std::string::npos;
  if (!is_deadlock && !is_mismatch) throw unexplained(error.status());
  coverage.count(Section::programs,
                 is_deadlock ? "refused as a deadlock" : "refused as a mismatch");
  return std::nullopt;
}

// Gives a future that has settled.
Future<ProgramResult> run(const Program& program, const Scenario& scenario,
                          const Setting& setting) {
  const ProgramPlan& plan = scenario.program;
  std::unique_ptr<Runtime> runtime = start_runtime(scenario, setting);
  ProgramRunOptions options;
  if (plan.stop == Stop::deadline) options.deadline = setting.scheduler->now() + plan.stop_after;
  Future<ProgramResult> result = program.run(*runtime, options);
  pause(*runtime, plan.stop_after);
  if (plan.stop == Stop::cancel) result.cancel();
  if (plan.stop == Stop::shutdown) {
    runtime.reset();
  } else {
    std::ignore = result.wait();
  }
  if (!result.ready()) throw Violation("program hang", "its future has not settled");
  if (runtime && count_instances(*runtime) > 0)
    throw Violation("leftover instances", "the program has ended");
  return result;
}

void check_failure(const Forecast& forecast, const Status& status) {
  const Stop stop = forecast.ledger.scenario().program.stop;
  if (stop != Stop::none &&
      status.code() == (stop == Stop::deadline ? Code::deadline_exceeded : Code::cancelled))
    return;
  if (status.code() == Code::deadlock && forecast.stuck_entry) return;
  std::vector<Cause> causes;
  for (const std::vector<Cause>& own : possible_causes(forecast.ledger, forecast.evaluation))
    causes.insert(causes.end(), own.begin(), own.end());
  if (std::ranges::none_of(causes, [&](const Cause& cause) { return cause.explains(status); }))
    throw unexplained(status);
}

void check_success(const Forecast& forecast, const ProgramResult& result) {
  if (forecast.must_fail()) throw Violation("false program success", "some node can have no value");
  std::size_t outputs = 0;
  for (const std::size_t last : forecast.last_runs) {
    const RunEntry& run = forecast.ledger.runs()[last];
    for (std::size_t index = run.first_cell; index < run.end_cell; ++index) {
      const Cell& cell = forecast.ledger.cells()[index];
      if (!cell.node->is_output) continue;
      if (cell.rank == 0 && ++outputs > result.outputs.size())
        throw Violation("wrong program result", "it has too few outputs");
      const NamedOutput& output = result.outputs[outputs - 1];
      if (const auto wrong = difference(*forecast.evaluation.values[index],
                                        output.components.at(cell.rank).tensor))
        throw Violation("wrong program result",
                        fmt::format("{} on cpu:{}: {}", output.name, cell.device, *wrong));
    }
  }
}

struct Dispersal {
  /// By process. All have settled.
  std::vector<Future<ProgramResult>> results;
  bool has_lost_one = false;
  /// The process that is to be killed, which its last send may forestall.
  std::optional<std::size_t> victim{};
};

std::vector<RuntimeOptions> spread_at_random(std::size_t devices, Random& random) {
  // A simulated wait ends after ten seconds, and a real one should not take long.
  RuntimeOptions options{.cpus = devices, .peer_timeout = std::chrono::seconds(4)};
  const auto processes = static_cast<std::size_t>(random.between(2, random.pick({4, 4, 10})));
  if (random.one_in(2)) {
    options.devices_per_process.resize(processes);
    for (std::size_t device = 0; device < devices; ++device)
      ++random.pick(options.devices_per_process);
  }
  return {processes, options};
}

Dispersal run_across(const Program& program, const Scenario& scenario, const Setting& setting,
                     Random& random) {
  const ProgramPlan& plan = scenario.program;
  std::vector<RuntimeOptions> spread = spread_at_random(scenario.groups[0].size(), random);
  for (RuntimeOptions& own : spread) own.cards = setting.rig.cards_among(own.cpus);
  const std::vector<std::uint32_t> hosts = random_hosts(spread.size(), random);
  World world(
      random.bits(), setting.scheduler, spread,
      {.offered_bytes = random.pick<std::size_t>({0, 64, 1 << 14}),
       .network_segment_bytes = scenario.segment_bytes,
       .vote_fanout = random_fanout(random),
       .halving = {.radix = random.pick<std::size_t>({2, 4}), .is_chosen = random.one_in(2)}},
      setting.rig.gpus, hosts);
  ProgramRunOptions options;
  if (plan.stop == Stop::deadline)
    options.deadline = setting.scheduler->now() + 20 * plan.stop_after;
  std::vector<PreparedProgram> prepared;
  prepared.reserve(world.size());
  while (prepared.size() < world.size())
    prepared.push_back(prepare_program(program, world[prepared.size()], options));
  Dispersal dispersal{.has_lost_one = random.one_in(setting.is_real_time ? 200 : 8)};
  for (const PreparedProgram& each : prepared) each.agreed.get();
  if (!dispersal.has_lost_one && random.one_in(5)) {
    dispersal.victim = random.below(world.size());
    world.network().kill(*dispersal.victim, random.below(random.pick<std::size_t>({4, 30, 300})));
  }
  for (const PreparedProgram& each : prepared) {
    dispersal.results.push_back(each.start());
    if (random.one_in(4)) pause(world[0], plan.stop_after);
  }
  prepared.clear();
  pause(world[0], random.between(1, 20) * plan.stop_after);
  if (dispersal.has_lost_one) world.network().cut_off(random.below(world.size()));
  if (plan.stop == Stop::cancel) random.pick(dispersal.results).cancel();
  if (plan.stop == Stop::shutdown) world.shut_down();
  for (const Future<ProgramResult>& result : dispersal.results) {
    // Tiny chunks over a slow network can outlast a simulated wait, and are no hang.
    for (std::size_t sent = SIZE_MAX;
         plan.stop != Stop::shutdown && !result.ready() && sent != world.network().chunks_sent();) {
      sent = world.network().chunks_sent();
      std::ignore = result.wait();
    }
    if (!result.ready()) throw Violation("program hang", "its future has not settled");
  }
  for (std::size_t process = 0; process < world.size(); ++process) {
    // The votes on what the program left pending are still on their way.
    for (Duration time = std::chrono::microseconds(20); count_instances(world[process]) > 0;
         time *= 2) {
      if (time > std::chrono::seconds(8))
        throw Violation("leftover instances", "the program has ended");
      pause(world[process], time);
    }
  }
  return dispersal;
}

// No survivor may blame another, or wait until the silence tells it.
void check_death_is_named(const Status& status, std::size_t victim) {
  const std::string& message = status.message();
  if (message.find(fmt::format("process {} ", victim)) == std::string::npos ||
      message.find("has died") == std::string::npos)
    throw Violation("death not named", fmt::format("process {} died: {}", victim, message));
}

}  // namespace

void check_across_processes(const Scenario& scenario, const Setting& setting, std::uint64_t seed,
                            Coverage& coverage) try {
  const std::optional<Forecast> forecast = make_forecast(scenario);
  const std::optional<Program> program = forecast ? load(*forecast, coverage) : std::nullopt;
  if (!program) return;
  Random random(seed);
  const auto [results, has_lost_one, victim] = run_across(*program, scenario, setting, random);
  const bool is_shut_down = scenario.program.stop == Stop::shutdown;
  const bool may_differ = has_lost_one || victim || is_shut_down;
  for (const Future<ProgramResult>& result : results) {
    const Status status = result.wait();
    if (victim && !is_shut_down && status.code() == Code::unavailable) {
      if (&result == &results[*victim]) continue;
      check_death_is_named(status, *victim);
      coverage.count(Section::programs, "heard of a death");
      continue;
    }
    if (!may_differ && status.message() != results[0].wait().message())
      throw Violation("processes disagree", status.message() + "\n" + results[0].wait().message());
    if (may_differ && status.code() == Code::unavailable) {
      coverage.count(Section::programs, "lost a process");
      continue;
    }
    status.ok() ? check_success(*forecast, result.get()) : check_failure(*forecast, status);
    coverage.count(Section::programs, status.ok()                       ? "succeeded in a process"
                                      : status.code() == Code::deadlock ? "deadlocked in a process"
                                                                        : "failed in a process");
  }
} catch (const Error& error) {
  throw unexplained(error.status());
}

void check_as_program(const Scenario& scenario, const Setting& setting, Coverage& coverage) try {
  const std::optional<Forecast> forecast = make_forecast(scenario);
  const std::optional<Program> program = forecast ? load(*forecast, coverage) : std::nullopt;
  if (!program) return;
  const Future<ProgramResult> result = run(*program, scenario, setting);
  const Status status = result.wait();
  status.ok() ? check_success(*forecast, result.get()) : check_failure(*forecast, status);
  coverage.count(Section::programs, status.ok()                       ? "succeeded"
                                    : status.code() == Code::deadlock ? "deadlocked as it ran"
                                                                      : "failed as it ran");
} catch (const Error& error) {
  throw unexplained(error.status());
}

}  // namespace rondo::stress
