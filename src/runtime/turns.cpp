// A run's use of variables. A run that takes its turn joins the line at each copy when its
// partition starts. It leaves all the lines of a variable together, once its last op on every copy
// has fired. It leaves those that it writes only when it knows what became of all its writes, in
// every process, so the next run never sees some of them without being told. A failed run touches
// no variable, so it does not wait for its turn, and leaves from wherever it stands.

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>

#include "core/fail.hpp"
#include "runtime/kernel_call.hpp"
#include "runtime/run.hpp"

namespace rondo {
namespace {

void spoil(VariableCopy& copy, const Status& damage) noexcept {
  const std::lock_guard lock(copy.mutex);
  if (copy.damage.ok()) copy.damage = damage;
}

}  // namespace

void Run::plan_turns(bool is_ordered) noexcept {
  is_torn_ = is_mismatched_ = false;
  for (VariableState& state : variables_) {
    state.takes_turn = is_ordered;
    state.is_relied_on = state.changed = state.uneven = false;
    if (!state.damage.ok()) state.damage = {};
  }
}

bool Run::claim_turn(Index copy_use) noexcept {
  if (!variables_[plan_.copy_uses[copy_use].variable].takes_turn) return true;
  auto& line = plan_.copy_uses[copy_use].copy->line;
  line.push_back(claims_[copy_use]);
  const bool waits = line.size() > 1 && !failed();
  // Relaxed, as everywhere: the mailbox orders the handlers, and a description may be out of date.
  claims_[copy_use].is_waiting.store(waits, std::memory_order_relaxed);
  return !waits;
}

void Run::stop_waiting(Index copy_use) noexcept {
  std::atomic<bool>& is_waiting = claims_[copy_use].is_waiting;
  if (!is_waiting.load(std::memory_order_relaxed)) return;
  is_waiting.store(false, std::memory_order_relaxed);
  const Index job = plan_.copy_uses[copy_use].first_job;
  if (!satisfy(job)) return;
  jobs_[job].next = nullptr;
  spawn_jobs(jobs_[job]);
}

void Run::call_with_variable(const Job& job) {
  const Node& node = plan_.graph->nodes[job.node];
  VariableCopy& copy = *plan_.copy_uses[job.detail].copy;
  const std::lock_guard lock(copy.mutex);
  if (node.op->variable_access != VariableAccess::replaces && (!copy.damage.ok() || !copy.value)) {
    rondo::fail(Code::failed_precondition, "variable \"{}\" {}; give it a value with Assign",
                node.variable->options().name,
                copy.damage.ok() ? "is not initialised" : copy.damage.message());
  }
  Tensor replaced = node.op->variable_access == VariableAccess::replaces ? copy.value : Tensor();
  KernelCall(*this, job, &copy.value).invoke();
  // If there is no room for the copy, the variable is left as it was.
  if (job.writes_variable && !Buffer::claim(copy.value, Holder::state))
    copy.value = job.device->duplicate(std::exchange(copy.value, std::move(replaced)));
  copy.damage = {};
}

void Run::end_state_op(Index index, const Job& job) noexcept {
  if (job.writes_variable) count_write();
  if (const CopyUse& use = plan_.copy_uses[job.detail]; use.last_job == index)
    count_use(use.variable);
}

void Run::count_write() noexcept {
  const bool is_shared = request_->ballot.has_value();
  // Pairs with itself: the last to come sees what became of every write.
  if (ended_writes_.fetch_add(1, std::memory_order_acq_rel) + 1 != plan_.writes + is_shared) return;
  ended_writes_.store(0, std::memory_order_relaxed);
  const bool is_whole = is_shared ? verdict_.ok() : !failed();
  if (!is_whole && is_shared) {
    weigh_writes_everywhere();
  } else if (!is_whole) {
    weigh_writes(cause_, [&](const Stretch& writer) {
      const auto is_here = [](const Job& job) { return job.device->is_local(); };
      return Updates{std::ranges::count_if(writer.of(jobs_), &JobState::took_effect),
                     std::ranges::count_if(writer.of(plan_.jobs), is_here)};
    });
  }
  for (Index use = 0; use < variables_.size(); ++use) {
    if (plan_.variable_uses[use].writers.empty()) continue;
    if (is_whole) variables_[use].changed = true;
    // A run that takes its turn marks each copy from its place in line, and spares the runs ahead.
    if (!variables_[use].takes_turn) spoil_copies(use);
    count_use(use);
  }
}

void Run::count_use(Index variable_use) noexcept {
  const VariableUse& variable = plan_.variable_uses[variable_use];
  VariableState& state = variables_[variable_use];
  if (!state.takes_turn) return;
  const std::size_t uses = variable.copy_uses.size() + (variable.writers.empty() ? 0 : 1);
  // Pairs with itself: the last to come sees the judgement.
  if (state.ended_uses.fetch_add(1, std::memory_order_acq_rel) + 1 != uses) return;
  state.ended_uses.store(0, std::memory_order_relaxed);
  for (const Index each : variable.copy_uses)
    plan_.jobs[plan_.copy_uses[each].first_job].device->mailbox().post(claims_[each], pass_turn);
}

void Run::weigh_writes(const Status& cause, FunctionRef<Updates(const Stretch&)> count) noexcept {
  const auto damage = [&](std::string_view what) {
    return Status(Code::failed_precondition, fmt::format("{} ({})", what, cause.message()));
  };
  Updates all;
  for (std::size_t use = 0; use < variables_.size(); ++use) {
    VariableState& state = variables_[use];
    bool missed = false;
    for (const Stretch& writer : plan_.variable_uses[use].writers) {
      const auto [made, members] = count(writer);
      state.changed = state.changed || made > 0;
      state.uneven = state.uneven || (made > 0 && made < members);
      missed = missed || (made == 0 && members > 0);
      all = {all.made + made, all.members + members};
    }
    if (state.uneven) {
      state.damage = {Code::failed_precondition,
                      "was updated on only some of its members by a run that failed"};
    } else if (missed && (request_->is_eager || state.is_relied_on)) {
      state.damage = damage("missed an update that failed");
    }
  }
  is_torn_ = all.made > 0 && all.made < all.members;
  for (VariableState& state : variables_) {
    if (!state.changed || !state.damage.ok()) continue;
    if (is_mismatched_) {
      state.damage = damage("was updated by a run that differed among the processes");
    } else if (is_torn_) {
      state.damage = {Code::failed_precondition,
                      "was updated by a run that failed before it had made all its updates"};
    }
  }
}

void Run::spoil_copies(Index variable_use) noexcept {
  const Status& damage = variables_[variable_use].damage;
  if (damage.ok()) return;
  for (const Index each : plan_.variable_uses[variable_use].copy_uses)
    spoil(*plan_.copy_uses[each].copy, damage);
}

void Run::pass_turn(Task& message) noexcept {
  const auto use_of = [](const CopyClaim& claim) {
    return static_cast<Index>(&claim - claim.owner->claims_.data());
  };
  auto& claim = static_cast<CopyClaim&>(message);
  const CopyUse& use = claim.owner->plan_.copy_uses[use_of(claim)];
  auto& line = use.copy->line;
  const auto place = line.iterator_to(claim);
  const Status& own = claim.owner->variables_[use.variable].damage;
  const Status later = std::exchange(claim.later_damage, {});
  if (const Status& damage = own.ok() ? later : own; !damage.ok()) {
    if (place == line.begin()) {
      spoil(*use.copy, damage);
    } else if (Status& passed = std::prev(place)->later_damage; passed.ok()) {
      passed = damage;
    }
  }
  line.erase(place);
  if (!line.empty()) {
    const auto& first = static_cast<CopyClaim&>(line.front());
    first.owner->stop_waiting(use_of(first));
  }
  claim.owner->let_go();
}

std::string Run::describe_changes() const {
  std::vector<std::string> changes;
  for (std::size_t index = 0; index < variables_.size(); ++index) {
    if (!variables_[index].changed) continue;
    changes.push_back(fmt::format("\"{}\"{}", plan_.variable_uses[index].variable->options().name,
                                  variables_[index].uneven ? " on only some members" : ""));
  }
  return changes.empty()
             ? ""
             : fmt::format(" (the run had changed {}){}", fmt::join(changes, ", "),
                           is_torn_ || is_mismatched_
                               ? "; assign or restore what it changed before the next use"
                               : "");
}

}  // namespace rondo
