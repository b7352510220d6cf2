#include "ledger.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace rondo::stress {

bool LedgerInstance::is_full() const noexcept {
  return std::ranges::all_of(cells, [](const auto& cell) { return cell.has_value(); });
}

Ledger::Ledger(const Scenario& scenario)
    : scenario_(&scenario), uses_(scenario.keys.size()), users_(scenario.variables.size()) {}

RunEntry& Ledger::submit(const Action& submission, std::optional<std::size_t> follows) {
  const std::size_t first = cells_.size();
  for (const Operation& node : scenario_->graphs[submission.graph]) {
    first_cells_.resize(std::max(first_cells_.size(), node.id + 1));
    first_cells_[node.id] = cells_.size();
    for (std::size_t rank = 0; rank < scenario_->size_of(node.place); ++rank) {
      Cell cell{&node, runs_.size(), rank, scenario_->device_of(node.place, rank)};
      link(cell);
      if (follows && cell.needs.empty()) {
        cell.ahead.resize(runs_[*follows].end_cell - runs_[*follows].first_cell);
        std::iota(cell.ahead.begin(), cell.ahead.end(), runs_[*follows].first_cell);
      }
      if (meets_others(node.op)) participant(cell);
      if (is_state(node.op)) {
        queue_at_variable(cell);
        users_[node.variable].push_back(cells_.size());
      }
      cells_.push_back(std::move(cell));
    }
  }
  return runs_.emplace_back(RunEntry{submission, first, cells_.size()});
}

void Ledger::link(Cell& cell) const {
  for (const Operand& input : cell.node->inputs) {
    const std::size_t first = first_cells_[input.node];
    const auto rank =
        scenario_->rank_in(cells_[first].node->place, input.component.value_or(cell.device));
    cell.needs.push_back(first + rank.value_or(0));
  }
  for (const std::size_t earlier : cell.node->after) {
    const std::size_t first = first_cells_[earlier];
    const Place& place = cells_[first].node->place;
    const auto own = scenario_->rank_in(place, cell.device);
    for (std::size_t rank = 0; rank < scenario_->size_of(place); ++rank) {
      if (!own || rank == *own) cell.needs.push_back(first + rank);
    }
  }
}

std::size_t Ledger::add_instance(std::size_t participants) {
  instances_.emplace_back().cells.resize(participants);
  return instances_.size() - 1;
}

void Ledger::participant(Cell& cell) {
  const Operation& node = *cell.node;
  if (!node.key) {
    if (cell.rank == 0) add_instance(scenario_->size_of(node.place));
    cell.instance = instances_.size() - 1;
    instances_.back().cells[cell.rank] = cells_.size();
    return;
  }
  const Place group{scenario_->keys[*node.key].group};
  const std::size_t participant = group.group           ? *scenario_->rank_in(group, cell.device)
                                  : node.op == Op::send ? sending_participant
                                                        : receiving_participant;
  Uses& uses = uses_[*node.key];
  uses.by_participant.resize(group.group ? scenario_->size_of(group) : 2);
  const std::size_t number = uses.by_participant[participant]++;
  if (number == uses.instances.size())
    uses.instances.push_back(add_instance(uses.by_participant.size()));
  cell.instance = uses.instances[number];
  instances_[cell.instance].cells[participant] = cells_.size();
  const auto capacity = static_cast<std::size_t>(node.capacity);
  if (node.op == Op::send && number >= capacity) cell.behind = uses.instances[number - capacity];
}

// A run that is ahead at this copy keeps it until it has finished with all the copies that it uses,
// and if it writes to them, until it has made its writes to other variables too.
void Ledger::queue_at_variable(Cell& cell) const {
  const std::vector<std::size_t>& users = users_[cell.node->variable];
  std::vector<bool> is_ahead(runs_.size() + 1);
  for (const std::size_t user : users) {
    if (cells_[user].device != cell.device) continue;
    cell.previous = user;
    is_ahead[cells_[user].run] = true;
  }
  if (is_ahead[cell.run]) return cell.needs.push_back(*cell.previous);
  for (const std::size_t user : users) {
    const Cell& other = cells_[user];
    if (!is_ahead[other.run]) continue;
    cell.ahead.push_back(user);
    if (!is_write(other.node->op) || other.rank > 0) continue;
    for (std::size_t each = runs_[other.run].first_cell; each < runs_[other.run].end_cell; ++each) {
      if (is_write(cells_[each].node->op)) cell.ahead.push_back(each);
    }
  }
}

void Ledger::reset(const Action& reset) {
  const Place group{reset.group};
  for (std::size_t index = 0; index < uses_.size(); ++index) {
    const Key& key = scenario_->keys[index];
    const bool is_of_group =
        key.group ? key.group == reset.group
                  : scenario_->rank_in(group, key.from) && scenario_->rank_in(group, key.to);
    if (!is_of_group || reset.key.value_or(key.name) != key.name) continue;
    for (const std::size_t instance : uses_[index].instances) instances_[instance].was_reset = true;
    uses_[index] = {};
  }
}

std::size_t Ledger::open_instances() const noexcept {
  return static_cast<std::size_t>(std::ranges::count_if(
      instances_,
      [](const LedgerInstance& instance) { return !instance.was_reset && !instance.is_full(); }));
}

bool Ledger::all_settled() const noexcept {
  return std::ranges::all_of(runs_, [](const RunEntry& run) { return run.outcome.has_value(); });
}

std::string Ledger::name_of(std::size_t run) const {
  const Action& submission = runs_[run].submission;
  return fmt::format("run {} ({} at step {})", run, graph_name(submission.graph), submission.step);
}

}  // namespace rondo::stress
