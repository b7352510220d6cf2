#include "evaluator.hpp"

#include <algorithm>

namespace rondo::stress {
namespace {

enum class Effect : std::uint8_t { none, uneven, torn, whole };

Effect reported_effect(const RunEntry& run, std::size_t variable) {
  if (!run.has_failed()) return Effect::whole;
  const std::string& message = run.outcome->status.message();
  const std::string name = '"' + variable_name(variable) + '"';
  const std::size_t place = message.find(name, message.rfind("(the run had changed"));
  if (place == std::string::npos) return Effect::none;
  return message.substr(place + name.size()).starts_with(" on only some") ? Effect::uneven
                                                                          : Effect::whole;
}

// A write that was made is of no use if another write of its run was not.
Effect effect_of(const Ledger& ledger, std::size_t index, std::size_t variable) {
  const RunEntry& run = ledger.runs()[index];
  const Effect effect = reported_effect(run, variable);
  const auto is_unmade = [&](const Operation& node) {
    return is_write(node.op) && reported_effect(run, node.variable) != Effect::whole;
  };
  const Operations& graph = ledger.scenario().graphs[run.submission.graph];
  return effect == Effect::whole && std::ranges::any_of(graph, is_unmade) ? Effect::torn : effect;
}

class Evaluator {
 public:
  explicit Evaluator(const Ledger& ledger)
      : ledger_(ledger),
        cells_(ledger.cells()),
        result_{.values = std::vector<std::optional<Value>>(cells_.size()),
                .finds_uneven = std::vector<bool>(cells_.size()),
                .finds_torn = std::vector<bool>(cells_.size()),
                .mismatched = std::vector<bool>(ledger.instances().size())} {}

  Evaluation evaluate() && {
    for (bool moved = true; moved;) {
      moved = false;
      for (std::size_t cell = 0; cell < cells_.size(); ++cell) {
        if (result_.values[cell] || !is_ready(cell)) continue;
        attempt(cell);
        moved = moved || result_.values[cell];
      }
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool is_ready(std::optional<std::size_t> cell) const {
    return cell &&
           ledger_.runs()[cells_[*cell].run].submission.kind != Action::Kind::submit_unfed &&
           std::ranges::all_of(cells_[*cell].needs, [&](std::size_t needed) {
             return result_.values[needed].has_value();
           });
  }

  [[nodiscard]] const Value& input(std::size_t cell, std::size_t index = 0) const {
    return *result_.values[cells_[cell].needs[index]];
  }

  void attempt(std::size_t index) {
    const Cell& cell = cells_[index];
    const Operation& node = *cell.node;
    const std::int64_t step = ledger_.runs()[cell.run].submission.step;
    std::optional<Value>& value = result_.values[index];
    switch (node.op) {
      case Op::payload:
        value = payload(node, cell.rank, cell.device, step);
        break;
      case Op::add:
        value = sum(input(index), input(index, 1));
        break;
      case Op::trap:
        if (!ledger_.springs(cell)) value.emplace();
        break;
      case Op::read:
        value = variable_before(index);
        break;
      case Op::assign_add:
        if (const auto before = variable_before(index)) value = sum(*before, input(index));
        break;
      case Op::assign:
      case Op::send:
        value = input(index);
        break;
      case Op::receive:
        value = received(cell);
        break;
      default:
        exchange(cell.instance);
    }
  }

  std::optional<Value> variable_before(std::size_t index) {
    const Cell& cell = cells_[index];
    for (auto earlier = cell.previous; earlier; earlier = cells_[*earlier].previous) {
      const Cell& other = cells_[*earlier];
      if (!is_write(other.node->op)) continue;
      const Effect effect = other.run == cell.run
                                ? Effect::whole
                                : effect_of(ledger_, other.run, cell.node->variable);
      if (effect == Effect::none) continue;
      // A copy that an uneven write has missed keeps the damage that it had.
      if (effect == Effect::uneven) {
        result_.finds_uneven[index] = true;
        continue;
      }
      result_.finds_torn[index] = effect == Effect::torn;
      const bool is_sound = effect == Effect::whole && !result_.finds_uneven[index];
      return is_sound ? result_.values[*earlier] : std::nullopt;
    }
    if (result_.finds_uneven[index]) return std::nullopt;
    return filled(ledger_.scenario().variables[cell.node->variable].type,
                  initial_element(cell.device));
  }

  std::optional<Value> received(const Cell& cell) {
    const auto sender = ledger_.instances()[cell.instance].cells[sending_participant];
    if (!sender || !result_.values[*sender]) return std::nullopt;
    Type sent = result_.values[*sender]->type;
    if (cell.node->type.rows == any_rows) sent.rows = any_rows;
    if (sent == cell.node->type) return result_.values[*sender];
    result_.mismatched[cell.instance] = true;
    return std::nullopt;
  }

  void exchange(std::size_t instance) {
    const auto& participants = ledger_.instances()[instance].cells;
    if (!std::ranges::all_of(participants, [&](auto cell) { return is_ready(cell); })) return;
    std::vector<Contribution> members;
    members.reserve(participants.size());
    for (const auto& cell : participants)
      members.push_back({cells_[*cell].node, cells_[*cell].rank, &input(*cell)});
    result_.mismatched[instance] = !agree(members);
    if (result_.mismatched[instance]) return;
    std::vector<Value> results = collective_results(members);
    for (std::size_t participant = 0; participant < participants.size(); ++participant)
      result_.values[*participants[participant]] = std::move(results[participant]);
  }

  const Ledger& ledger_;
  std::span<const Cell> cells_;
  Evaluation result_;
};

}  // namespace

Evaluation evaluate(const Ledger& ledger) { return Evaluator(ledger).evaluate(); }

}  // namespace rondo::stress
