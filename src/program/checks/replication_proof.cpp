#include "program/checks/replication_proof.hpp"

#include "graph/replication.hpp"

namespace rondo {

ReplicationProof::ReplicationProof(const ProgramDefinition& program)
    : program_(program), effects_(program.graphs.size()) {
  for (const auto& [name, variable] : program.variables) {
    if (!starts_replicated(variable)) after_.insert(&variable.options());
  }
  during_ = after_;
}

void ReplicationProof::advance_to(std::size_t entry) {
  while (entries_ <= entry) follow(program_.schedule[entries_++]);
}

bool ReplicationProof::is_replicated(const Variable& variable, bool has_ended) const {
  return !(has_ended ? after_ : during_).contains(&variable.options());
}

bool ReplicationProof::is_output_equal(std::size_t graph, std::size_t output) const {
  return effects_[graph] && effects_[graph]->equal_outputs[output];
}

void ReplicationProof::check(const ProgramDefinition& program) {
  ReplicationProof proof(program);
  if (!program.schedule.empty()) proof.advance_to(program.schedule.size() - 1);
  Diverged declared;
  for (const auto& [name, variable] : program.variables) {
    if (variable.options().copies == VariableCopies::per_rank) declared.insert(&variable.options());
  }
  for (std::size_t graph = 0; graph < program.graphs.size(); ++graph) {
    if (!proof.effects_[graph]) proof.run(graph, declared);
  }
}

// Rounds are followed until one more could make no other variable diverge.
void ReplicationProof::follow(const RunEntry& entry) {
  const bool is_together = entry.strands.size() > 1;
  Diverged round_start = during_ = after_;
  for (bool has_grown = true; has_grown;) {
    const std::size_t known = round_start.size();
    for (const ScheduleStrand& strand : entry.strands) {
      if (strand.is_skipped()) continue;
      after_ = round_start;
      for (const std::size_t graph : strand.graphs) {
        after_ = run(graph, after_);
        // A turn by epoch is many runs of one graph.
        for (Diverged seen; strand.by_epoch && seen != after_;) {
          seen = after_;
          const Diverged& next = run(graph, seen);
          after_.insert(next.begin(), next.end());
        }
        during_.insert(after_.begin(), after_.end());
      }
      if (is_together || strand.rounds > 1) round_start.insert(after_.begin(), after_.end());
    }
    has_grown = round_start.size() > known;
  }
  // Any of the strands may be the last to end.
  if (is_together) after_ = during_;
  if (entry.strands.front().monitor) follow_best_copies(*entry.strands.front().monitor);
}

// A best copy takes its variable's value at the end of some round.
void ReplicationProof::follow_best_copies(const Monitor& monitor) {
  std::map<std::string_view, const VariableOptions*> variables;
  for (const auto& [name, variable] : program_.variables) variables[name] = &variable.options();
  for (const std::string& name : monitor.kept) {
    if (!after_.contains(variables.at(name))) continue;
    for (Diverged* diverged : {&during_, &after_})
      diverged->insert(variables.at(program_.best_copies.at(name)));
  }
}

const ReplicationProof::Diverged& ReplicationProof::run(std::size_t graph, const Diverged& before) {
  std::optional<Effect>& known = effects_[graph];
  if (known && known->before == before) return known->after;
  const GraphData& data = *GraphData::of(program_.graphs[graph].graph);
  const auto is_replicated = [&](const Variable& each) {
    return !before.contains(&each.options());
  };
  const auto is_fed_alike = [](std::size_t, const Node& node) {
    return !node.attributes.get<bool>("per_member");
  };
  const Replication replication(data, is_replicated, is_fed_alike);
  if (!replication.refusal().ok()) throw Error(replication.refusal());
  Effect effect{before, before, {}};
  for (const Node& node : data.nodes) {
    if (!node.variable) continue;
    if (replication.leaves_replicated(*node.variable)) {
      effect.after.erase(&node.variable->options());
    } else {
      effect.after.insert(&node.variable->options());
    }
  }
  for (const ValueRef& output : data.outputs)
    effect.equal_outputs.push_back(replication.is_equal(output));
  known = std::move(effect);
  return known->after;
}

}  // namespace rondo
