// The harness's scenarios for jobs that lose processes: what they reach, and that they can fail.

#include "healing/healing_trial.hpp"
#include "healing/membership_trial.hpp"
#include "program/healing/run_memory.hpp"
#include "support/catch.hpp"
#include "violation.hpp"

namespace rondo::stress {
namespace {

const HealingPrograms& healing_programs() {
  static const HealingPrograms programs;
  return programs;
}

// Gives the kind of the first violation, or nothing.
std::string first_violation(std::uint64_t seeds,
                            FunctionRef<void(std::uint64_t, Coverage&)> check) try {
  Coverage coverage;
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) check(seed, coverage);
  return "";
} catch (const Violation& violation) {
  return std::string(violation.kind());
}

void check_reached(const Coverage& coverage, Section section,
                   std::initializer_list<const char*> names) {
  for (const char* name : names) {
    CAPTURE(name);
    CHECK(coverage.times(section, name) > 0);
  }
}

TEST_CASE("modelled jobs meet every fault, restart and ending, and replay exactly") {
  Coverage coverage;
  Coverage again;
  for (std::uint64_t seed = 1; seed <= 2'000; ++seed) {
    check_membership(seed, coverage);
    check_membership(seed, again);
  }
  CHECK(coverage == again);
  check_reached(coverage, Section::membership_faults,
                {"kill between store calls", "kill in meeting", "kill in handover",
                 "kill in a step", "kill in a snapshot", "kill at the end", "kill in a view change",
                 "kill while applying", "freeze for ever", "freeze that ends", "two-way partition",
                 "one-way partition", "non-transitive partition", "partition that heals",
                 "partition from the store", "join", "join with another program"});
  check_reached(coverage, Section::membership_restarts,
                {"a step after the snapshot", "the snapshot's step", "a checkpoint", "the start"});
  check_reached(coverage, Section::membership_endings,
                {"done", "left out", "in the minority", "below the floor", "without the store",
                 "without a variable", "refused"});
}

TEST_CASE("a fault that is planted in a modelled job is caught") {
  using enum MembershipPlant;
  const auto [plant, kind] = GENERATE(table<MembershipPlant, std::string>({
      {store_keeps_last_value, "two sides"},
      {launcher_invents_death, "healthy process lost"},
      {silence_is_told_as_exit, "minority goes on"},
      {answers_are_dropped, "healthy process lost"},
      {part_has_wrong_step, "wrong state"},
      {half_done_state_is_kept, "wrong state"},
      {snapshot_is_dropped_before_vote, "lost work"},
  }));
  CAPTURE(plant);
  // A plant may break several promises, and this waits for the one that it is aimed at.
  Coverage coverage;
  bool is_caught = false;
  for (std::uint64_t seed = 1; seed <= 30'000 && !is_caught; ++seed) {
    try {
      check_membership(seed, coverage, plant);
    } catch (const Violation& violation) {
      is_caught = violation.kind() == kind;
    }
  }
  CHECK(is_caught);
}

TEST_CASE("jobs that heal go on from every source, and replay exactly") {
  Coverage coverage;
  for (std::uint64_t seed = 1; seed <= 120; ++seed) {
    check_healing(healing_programs(), seed, coverage);
    if (seed != 30) continue;
    Coverage again;
    for (std::uint64_t old = 1; old <= seed; ++old) check_healing(healing_programs(), old, again);
    CHECK(coverage == again);
  }
  check_reached(coverage, Section::healing_faults,
                {"kill in handover", "kill in a run", "cut-off", "freeze", "join",
                 "a process with no device"});
  check_reached(coverage, Section::healing_restarts,
                {"the latest state", "a snapshot", "a checkpoint", "the start"});
  check_reached(coverage, Section::healing_endings, {"values in flight", "without a variable"});
}

// A tensor's name is its state's count of runs, a space, and its name in a checkpoint.
Tensor* held_tensor(RunMemory& memory, const HeldState& state, std::string_view name) {
  const auto found = memory.holdings.tensors.find(fmt::format("{} {}", state.runs, name));
  return found != memory.holdings.tensors.end() && found->second ? &found->second : nullptr;
}

void keep_stale_weights(RunMemory& memory) {
  const std::vector<HeldState>& states = memory.holdings.states;
  if (states.size() < 2) return;
  Tensor* const older = held_tensor(memory, states.front(), "w");
  Tensor* const newer = held_tensor(memory, states.back(), "w");
  if (older != nullptr && newer != nullptr) *newer = *older;
}

void mislabel_a_variable(RunMemory& memory) {
  for (const HeldState& state : memory.holdings.states) {
    Tensor* const weights = held_tensor(memory, state, "w");
    Tensor* const late = held_tensor(memory, state, "late");
    if (weights != nullptr && late != nullptr) std::swap(*weights, *late);
  }
}

// A step counts itself before it updates the weights.
void keep_half_a_step(RunMemory& memory) {
  for (const HeldState& state : memory.holdings.states) {
    if (Tensor* const count = held_tensor(memory, state, "count"))
      *count = Tensor::scalar(count->elements<std::int64_t>()[0] + 1);
  }
}

void drop_the_snapshot(RunMemory& memory) {
  const std::vector<HeldState>& states = memory.holdings.states;
  if (states.empty()) return;
  std::erase_if(memory.holdings.tensors, [&](const auto& entry) {
    return entry.first.starts_with(fmt::format("{} ", states.front().runs));
  });
}

TEST_CASE("a fault that is planted in a survivor's memory is caught") {
  const auto [plant, kind] = GENERATE(table<MemoryTampering, std::string>({
      {keep_stale_weights, "wrong result"},
      {mislabel_a_variable, "wrong result"},
      {keep_half_a_step, "wrong result"},
      {drop_the_snapshot, "lost work"},
  }));
  const MemoryTampering& tamper = plant;
  CHECK(first_violation(300, [&](std::uint64_t seed, Coverage& coverage) {
          check_healing(healing_programs(), seed, coverage, tamper);
        }) == kind);
}

}  // namespace
}  // namespace rondo::stress
