// The checks can fail: each is shown a ledger that a faulty runtime would leave.

#include "checker.hpp"

#include "examination.hpp"
#include "support/catch.hpp"
#include "waits.hpp"

namespace rondo::stress {
namespace {

using Kind = Action::Kind;

// Two devices, each with a graph that joins two all-reduces, one after the other.
Scenario two_ranks(bool is_crossed = false) {
  const Type type{DType::i32, 3, 1};
  Scenario scenario{.groups = {{0, 1}}, .keys = {{"first", 0}, {"second", 0}}};
  for (const int device : {0, 1}) {
    const Place place{.device = device};
    const std::size_t key = is_crossed ? device : 0;
    scenario.graphs.push_back({
        {.id = 0, .op = Op::payload, .place = place, .type = type, .rows = {3}},
        {.id = 1, .op = Op::all_reduce, .place = place, .inputs = {{0}}, .type = type, .key = key},
        {.id = 2,
         .op = Op::all_reduce,
         .place = place,
         .inputs = {{1}},
         .type = type,
         .is_output = true,
         .key = 1 - key},
    });
  }
  scenario.script = {{.graph = 0, .step = 1}, {.graph = 1, .step = 1}, {Kind::settle}};
  return scenario;
}

std::string verdict(const Ledger& ledger) try {
  Coverage coverage;
  check_outcomes(ledger, coverage);
  return "passed";
} catch (const Violation& violation) {
  return std::string(violation.kind());
}

TEST_CASE("the checker refuses what the runtime did not do") {
  const Scenario scenario = two_ranks();
  Ledger ledger = play(scenario, simulated(0));
  REQUIRE(verdict(ledger) == "passed");
  Outcome& first = *ledger.runs()[0].outcome;
  Outcome& second = *ledger.runs()[1].outcome;
  Tensor& result = second.outputs[0][0].tensor;
  const Status cancelled(Code::cancelled, "run 0 of graph \"graph0\" was cancelled");

  SECTION("an element that is off by one") {
    // Element 2 at step 1 is 129 on cpu:0 and 137 on cpu:1, and their sum is summed again.
    REQUIRE(result.elements<std::int32_t>()[2] == 2 * (129 + 137));
    ++result.mutable_elements<std::int32_t>()[2];
    CHECK(verdict(ledger) == "wrong result");
  }
  SECTION("a result of another shape") {
    result = result.reshaped({1, 3});
    CHECK(verdict(ledger) == "wrong result");
  }
  SECTION("a deadlock that is not there") {
    second.status = {Code::deadlock, "it would wait for ever"};
    CHECK(verdict(ledger) == "false deadlock");
  }
  SECTION("an error that nobody injected, though partners agree on it") {
    first.status = second.status = cancelled;
    CHECK(verdict(ledger) == "unexplained failure");
    ledger.runs()[0].was_cancelled = true;
    CHECK(verdict(ledger) == "passed");
    ledger.runs()[1].submission.must_succeed = true;
    CHECK(verdict(ledger) == "failed clean step");
  }
  SECTION("a partner's cause that the partner never had") {
    ledger.runs()[0].was_cancelled = true;
    second.status = cancelled;
    CHECK(verdict(ledger) == "unexplained failure");
  }
}

TEST_CASE("the checker refuses a success where the order of keys is crossed") {
  const Scenario scenario = two_ranks(true);
  Ledger ledger = play(scenario, simulated(0));
  REQUIRE(ledger.runs()[0].outcome->status.code() == Code::deadlock);
  REQUIRE(verdict(ledger) == "passed");
  ledger.runs()[0].outcome->status = {};
  CHECK(verdict(ledger) == "false success");
}

TEST_CASE("a run is overdue only when nothing more is needed of the host") {
  const Scenario scenario = two_ranks();
  Ledger ledger(scenario);
  ledger.submit({.graph = 0});
  REQUIRE_FALSE(overdue_run(ledger));

  SECTION("its partner has come, though that of a later step has not") {
    ledger.submit({.graph = 0, .step = 1});
    ledger.submit({.graph = 1});
  }
  SECTION("it is cancelled") { ledger.runs()[0].was_cancelled = true; }
  SECTION("its keys are reset") { ledger.reset({Kind::reset}); }
  CHECK(overdue_run(ledger) == 0);
}

}  // namespace
}  // namespace rondo::stress
