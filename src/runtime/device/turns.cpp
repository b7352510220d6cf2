#include "runtime/device/turns.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <iterator>
#include <mutex>
#include <set>
#include <utility>

#include "compiler/fused_parts.hpp"
#include "core/fail.hpp"
#include "core/packed_copies.hpp"
#include "runtime/run/run.hpp"

namespace rondo {
namespace {

void spoil(VariableCopy& copy, const Status& damage) noexcept {
  const std::lock_guard lock(copy.mutex);
  if (copy.damage.ok()) copy.damage = damage;
}

}  // namespace

Turns::Turns(Run& run)
    : run_(run),
      claims_(run.plan.copy_uses.size()),
      variables_(run.plan.variable_uses.size()),
      stops_(run.plan.partitions.size(), {{}, &run}),
      took_effect_(variables_.empty() ? 0 : run.plan.jobs.size()),
      undos_(run.plan.error_words == 0 ? 0 : run.plan.state_ops.size()) {
  for (CopyClaim& claim : claims_) claim.owner = this;
}

void Turns::plan(bool is_ordered, bool is_sure_to_end) noexcept {
  is_torn_ = false;
  for (std::size_t use = 0; use < variables_.size(); ++use) {
    VariableState& state = variables_[use];
    const VariableUse& variable = run_.plan.variable_uses[use];
    state.takes_turn = is_ordered;
    state.is_kept_to_end = is_sure_to_end && variable.record->is_written_in_parts;
    state.is_relied_on = state.changed = state.uneven = false;
    if (!state.damage.ok()) state.damage = {};
  }
}

std::size_t Turns::lines_to_join() const noexcept {
  return static_cast<std::size_t>(std::ranges::count_if(
      run_.plan.copy_uses,
      [&](const CopyUse& use) { return variables_[use.variable].takes_turn; }));
}

bool Turns::claim(Index copy_use) noexcept {
  if (!variables_[run_.plan.copy_uses[copy_use].variable].takes_turn) return true;
  auto& line = run_.plan.copy_uses[copy_use].copy->line;
  line.push_back(claims_[copy_use]);
  const bool waits = line.size() > 1 && !run_.failed();
  // Relaxed, as everywhere: the mailbox orders the handlers, and a description may be out of date.
  claims_[copy_use].is_waiting.store(waits, std::memory_order_relaxed);
  return !waits;
}

void Turns::stop_waiting(Index copy_use) noexcept {
  std::atomic<bool>& is_waiting = claims_[copy_use].is_waiting;
  if (!is_waiting.load(std::memory_order_relaxed)) return;
  is_waiting.store(false, std::memory_order_relaxed);
  const Index job = run_.plan.copy_uses[copy_use].first_job;
  run_.plan.jobs[job].device->count_turn(run_.segment_of(job));
}

// This message may overtake the one that starts the wait, whose handler then sees the failure.
void Turns::end_waits() noexcept {
  for (std::size_t index = 0; index < stops_.size(); ++index) {
    if (run_.plan.partitions[index].copy_uses.empty()) continue;
    run_.add_hold();
    run_.plan.partitions[index].device->mailbox().post(stops_[index], [](Task& message) noexcept {
      auto& stop = static_cast<RunTask&>(message);
      Run& run = *stop.owner;
      const auto partition = static_cast<std::size_t>(&stop - run.turns.stops_.data());
      for (const Index use : run.plan.partitions[partition].copy_uses) run.turns.stop_waiting(use);
      run.let_go();
    });
  }
}

void Turns::use_variables(const Job& job, bool is_gated,
                          FunctionRef<void(std::span<Tensor* const>)> kernel) {
  const auto ops = job.state_ops.of(run_.plan.state_ops);
  boost::container::static_vector<VariableCopy*, most_fused_variables> copies;
  boost::container::static_vector<Tensor*, most_fused_variables> values;
  for (const StateOp& op : ops) {
    copies.push_back(run_.plan.copy_uses[op.copy_use].copy);
    values.push_back(&copies.back()->value);
  }
  // Jobs that take no turns may want the same copies, so all lock them in one order.
  auto in_order = copies;
  std::sort(in_order.begin(), in_order.end());
  boost::container::static_vector<std::unique_lock<std::mutex>, most_fused_variables> locks;
  for (VariableCopy* copy : in_order) locks.emplace_back(copy->mutex);

  const Node& whole = run_.plan.graph->nodes[job.node];
  for (std::size_t index = 0; index < ops.size(); ++index) {
    const Node& node = *ops[index].node;
    const VariableCopy& copy = *copies[index];
    if (node.op->variable_access == VariableAccess::replaces || (copy.damage.ok() && copy.value))
      continue;
    const Status cause(
        Code::failed_precondition,
        fmt::format("variable \"{}\" {}; give it a value with Assign",
                    node.variable->options().name,
                    copy.damage.ok() ? "is not initialised" : copy.damage.message()));
    throw Error(whole.fusion ? failure_of(node, job.device->device(), cause) : cause);
  }
  // Only a node by itself gives its variable a tensor that the host may hold.
  Tensor replaced = whole.op->variable_access == VariableAccess::replaces ? *values[0] : Tensor();
  boost::container::static_vector<Undo, most_fused_variables> undos;
  for (std::size_t index = 0; is_gated && index < copies.size(); ++index) {
    const Tensor& value = *values[index];
    undos.push_back({value.is_unique() ? Tensor() : value, !value, copies[index]->damage});
  }
  kernel({values.data(), values.size()});
  for (VariableCopy* copy : copies) {
    // If there is no room for the copy, the variable is left as it was.
    if (job.writes_variable && !Buffer::claim(copy->value, Holder::state))
      copy->value = job.device->duplicate(std::exchange(copy->value, replaced));
    if (job.writes_variable && copy->value) drop_packed(copy->value);
    copy->damage = {};
  }
  if (is_gated) std::ranges::move(undos, undos_.begin() + job.state_ops.first);
}

void Turns::conclude_gated(Index index, bool took_effect) noexcept {
  const Stretch ops = run_.plan.jobs[index].state_ops;
  for (Index place = ops.first; place < ops.first + ops.count; ++place) {
    Undo undo = std::exchange(undos_[place], {});
    if (took_effect) continue;
    VariableCopy& copy = *run_.plan.copy_uses[run_.plan.state_ops[place].copy_use].copy;
    const std::lock_guard lock(copy.mutex);
    if (undo.value || undo.was_empty) copy.value = std::move(undo.value);
    copy.damage = undo.damage;
  }
  took_effect_[index] = took_effect ? 1 : 0;
  count_write();
}

void Turns::note_job_ended(Index index, bool took_effect, bool is_gated) noexcept {
  const Job& job = run_.plan.jobs[index];
  took_effect_[index] = took_effect ? 1 : 0;
  if (job.writes_variable && !is_gated) count_write();
  for (const StateOp& op : job.state_ops.of(run_.plan.state_ops)) {
    if (const CopyUse& use = run_.plan.copy_uses[op.copy_use]; use.last_job == index)
      count_use(use.variable);
  }
}

void Turns::note_jobs_ended() noexcept {
  for (Index use = 0; use < variables_.size(); ++use) {
    if (!variables_[use].is_kept_to_end) continue;
    for (const Index each : run_.plan.variable_uses[use].copy_uses)
      copy_viewed_parts(run_.plan.copy_uses[each]);
    count_use(use);
  }
}

void Turns::copy_viewed_parts(const CopyUse& use) noexcept try {
  const std::lock_guard lock(use.copy->mutex);
  const Tensor& whole = use.copy->value;
  for (const auto& output : run_.plan.outputs) {
    for (const auto& component : output) {
      Tensor& part = run_.values[component.first];
      if (Buffer::is_shared_by(part, whole) && !part.card() && part.bytes() < whole.bytes())
        part = run_.plan.jobs[use.first_job].device->duplicate(part);
    }
  }
} catch (...) {
  // With no room for a copy, the view is just as right.
  return;
}

std::ptrdiff_t Turns::writes_made(const Stretch& jobs) const noexcept {
  return std::ranges::count(jobs.of(took_effect_), 1);
}

void Turns::count_write() noexcept {
  const bool is_shared = run_.request().vote_context.has_value();
  // Pairs with itself: the last to come sees what became of every write.
  if (ended_writes_.fetch_add(1, std::memory_order_acq_rel) + 1 != run_.plan.writes + is_shared)
    return;
  ended_writes_.store(0, std::memory_order_relaxed);
  const bool is_whole = is_shared ? run_.vote.verdict().ok() : !run_.failed();
  if (!is_whole && is_shared) {
    run_.vote.weigh_writes();
  } else if (!is_whole) {
    weigh_writes(run_.cause(), [&](const Stretch& writer) {
      const auto is_here = [](const Job& job) { return job.device->is_local(); };
      return Updates{writes_made(writer),
                     std::ranges::count_if(writer.of(run_.plan.jobs), is_here)};
    });
  }
  for (Index use = 0; use < variables_.size(); ++use) {
    if (run_.plan.variable_uses[use].writers.empty()) continue;
    if (is_whole) variables_[use].changed = true;
    // A run that takes its turn marks each copy from its place in line, and spares the runs ahead.
    if (!variables_[use].takes_turn) spoil_copies(use);
    count_use(use);
  }
}

void Turns::count_use(Index variable_use) noexcept {
  const VariableUse& variable = run_.plan.variable_uses[variable_use];
  VariableState& state = variables_[variable_use];
  if (!state.takes_turn) return;
  const std::size_t uses = variable.copy_uses.size() + (variable.writers.empty() ? 0 : 1) +
                           (state.is_kept_to_end ? 1 : 0);
  // Pairs with itself: the last to come sees the judgement.
  if (state.ended_uses.fetch_add(1, std::memory_order_acq_rel) + 1 != uses) return;
  state.ended_uses.store(0, std::memory_order_relaxed);
  for (const Index each : variable.copy_uses)
    run_.plan.jobs[run_.plan.copy_uses[each].first_job].device->mailbox().post(claims_[each],
                                                                               pass_turn);
}

void Turns::weigh_writes(const Status& cause, FunctionRef<Updates(const Stretch&)> count) noexcept {
  const auto damage = [&](std::string_view what) {
    return Status(Code::failed_precondition, fmt::format("{} ({})", what, cause.message()));
  };
  Updates all;
  for (std::size_t use = 0; use < variables_.size(); ++use) {
    VariableState& state = variables_[use];
    bool missed = false;
    for (const Stretch& writer : run_.plan.variable_uses[use].writers) {
      const auto [made, members] = count(writer);
      state.changed = state.changed || made > 0;
      state.uneven = state.uneven || (made > 0 && made < members);
      missed = missed || (made == 0 && members > 0);
      all = {all.made + made, all.members + members};
    }
    if (state.uneven) {
      state.damage = {Code::failed_precondition,
                      "was updated on only some of its members by a run that failed"};
    } else if (missed && (run_.request().is_eager || state.is_relied_on)) {
      state.damage = damage("missed an update that failed");
    }
  }
  is_torn_ = all.made > 0 && all.made < all.members;
  for (VariableState& state : variables_) {
    if (!state.changed || !state.damage.ok()) continue;
    if (run_.vote.is_mismatched()) {
      state.damage = damage("was updated by a run that differed among the processes");
    } else if (is_torn_) {
      state.damage = {Code::failed_precondition,
                      "was updated by a run that failed before it had made all its updates"};
    }
  }
}

void Turns::spoil_copies(Index variable_use) noexcept {
  const Status& damage = variables_[variable_use].damage;
  if (damage.ok()) return;
  for (const Index each : run_.plan.variable_uses[variable_use].copy_uses)
    spoil(*run_.plan.copy_uses[each].copy, damage);
}

void Turns::pass_turn(Task& message) noexcept {
  const auto use_of = [](const CopyClaim& claim) {
    return static_cast<Index>(&claim - claim.owner->claims_.data());
  };
  auto& claim = static_cast<CopyClaim&>(message);
  const CopyUse& use = claim.owner->run_.plan.copy_uses[use_of(claim)];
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
  claim.owner->run_.let_go();
}

decltype(RehearsedRun::turns) Turns::variables() const {
  decltype(RehearsedRun::turns) taken;
  for (std::size_t use = 0; use < variables_.size(); ++use) {
    if (variables_[use].takes_turn) taken.insert(&run_.plan.variable_uses[use].variable->options());
  }
  return taken;
}

void Turns::describe_waits(std::vector<std::string>& lines, std::size_t most) const {
  std::set<Index> seen;
  for (std::size_t use = 0; use < claims_.size() && lines.size() < most; ++use) {
    const Index variable = run_.plan.copy_uses[use].variable;
    if (claims_[use].is_waiting.load(std::memory_order_relaxed) && seen.insert(variable).second) {
      lines.push_back(fmt::format("an earlier run to finish with variable \"{}\"",
                                  run_.plan.variable_uses[variable].variable->options().name));
    }
  }
}

std::string Turns::describe_changes() const {
  std::vector<std::string> changes;
  for (std::size_t index = 0; index < variables_.size(); ++index) {
    if (!variables_[index].changed) continue;
    changes.push_back(fmt::format("\"{}\"{}",
                                  run_.plan.variable_uses[index].variable->options().name,
                                  variables_[index].uneven ? " on only some members" : ""));
  }
  return changes.empty()
             ? ""
             : fmt::format(" (the run had changed {}){}", fmt::join(changes, ", "),
                           is_torn_ || run_.vote.is_mismatched()
                               ? "; assign or restore what it changed before the next use"
                               : "");
}

}  // namespace rondo
