// The harness as a whole: what it reaches, and that a seed replays.

#include <algorithm>
#include <set>

#include "examination.hpp"
#include "generator.hpp"
#include "program_file.hpp"
#include "program_trial.hpp"
#include "shrinker.hpp"
#include "support/catch.hpp"

namespace rondo::stress {
namespace {

// Every outcome, and the virtual time at the end, which each choice of the simulator moves.
std::string transcript(const Scenario& scenario, std::uint64_t schedule) {
  const Setting setting = simulated(schedule);
  const Ledger ledger = play(scenario, setting);
  std::string text = std::to_string(setting.scheduler->now().time_since_epoch().count());
  for (const RunEntry& run : ledger.runs()) text += '\n' + run.outcome->status.message();
  return text;
}

bool deadlocks(const Scenario& scenario) {
  const Ledger ledger = play(scenario, simulated(0));
  return std::ranges::any_of(ledger.runs(), [](const RunEntry& run) {
    return run.outcome->status.code() == Code::deadlock;
  });
}

TEST_CASE("a seed replays exactly, and another schedule goes otherwise") {
  std::set<std::string> transcripts;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    REQUIRE(program_text(generate(seed)) == program_text(generate(seed)));
    REQUIRE(transcript(generate(seed), 1) == transcript(generate(seed), 1));
    transcripts.insert(transcript(generate(7), seed));
  }
  CHECK(transcripts.size() > 90);
}

TEST_CASE("a thousand seeds end runs in every way that there is") {
  Coverage coverage;
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const auto violation = examine(generate(seed), seed, simulated, coverage);
    if (violation) FAIL("seed " << seed << ": " << violation->what());
  }
  for (const char* outcome : {"succeeded", "a partner's cause", "cancelled", "deadline", "deadlock",
                              "failed kernel", "mismatch", "out of memory", "refused", "reset",
                              "shutdown", "timeout", "torn variable", "uneven variable"}) {
    CAPTURE(outcome);
    CHECK(coverage.times(Section::outcomes, outcome) > 0);
  }
}

TEST_CASE("scenarios pass on simulated cards, and fail if those ignore events") {
  Coverage coverage;
  std::size_t caught = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const Scenario scenario = generate(seed);
    const auto violation = examine(scenario, seed, on_cards(simulated, Cards::simulated), coverage);
    if (violation) FAIL("seed " << seed << ": " << violation->what());
    const auto planted =
        examine(scenario, seed, on_cards(simulated, Cards::simulated, true), coverage);
    if (planted) ++caught;
  }
  CHECK(caught > 20);
}

TEST_CASE("the program file of a scenario loads and runs as the evaluator foretells") {
  Coverage coverage;
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    REQUIRE_NOTHROW(
        check_as_program(generate(seed), simulated(seed, Submitters::callbacks), coverage));
  }
  for (const char* verdict :
       {"succeeded", "failed as it ran", "refused as a deadlock", "refused as a mismatch"}) {
    CAPTURE(verdict);
    CHECK(coverage.times(Section::programs, verdict) > 0);
  }
}

TEST_CASE("shrinking leaves of a deadlock little but its cycle") {
  std::uint64_t seed = 0;
  for (int found = 0; found < 5; ++found, ++seed) {
    while (!deadlocks(generate(seed))) ++seed;
    const Scenario small =
        shrink(generate(seed), [](const Scenario& each) { return deadlocks(each); });
    CAPTURE(seed, program_text(small));
    CHECK(deadlocks(small));
    CHECK(small.script.size() <= 5);
    std::size_t nodes = 0;
    for (const Action& action : small.script)
      nodes += action.submits() ? small.graphs[action.graph].size() : 0;
    CHECK(nodes <= 12);
  }
}

}  // namespace
}  // namespace rondo::stress
