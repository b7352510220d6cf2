#include "runtime/plan/equality.hpp"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "core/digest.hpp"
#include "core/hash.hpp"
#include "graph/replication.hpp"
#include "runtime/run/run.hpp"

namespace rondo {
namespace {

// Larger tensors are data, which is not worth a digest at every step.
constexpr std::size_t most_premise_bytes = 1024;

using Premises = boost::container::small_vector<std::uint64_t, 256>;

std::uint64_t joined(std::uint64_t premise, std::uint64_t other) noexcept {
  return other == 0 ? premise : mix(premise, other);
}

std::unordered_map<const VariableOptions*, std::size_t> places_of_variables(const Plan& plan) {
  std::unordered_map<const VariableOptions*, std::size_t> places;
  for (const VariableUse& use : plan.variable_uses)
    places.emplace(&use.variable->options(), places.size());
  return places;
}

EqualityProof prove(const Plan& plan, const EqualityProof::Operands& operands) {
  const auto places = places_of_variables(plan);
  const Replication replication(
      *plan.written, [&](const Variable& each) { return operands[places.at(&each.options())]; },
      [&](std::size_t input, const Node&) { return operands[places.size() + input]; });
  EqualityProof proof{.operands = {operands.begin(), operands.end()},
                      .refusal = replication.refusal()};
  for (const ValueRef& output : plan.written->outputs)
    proof.outputs.push_back(replication.is_equal(output));
  for (const VariableUse& use : plan.variable_uses)
    proof.variables.push_back(replication.leaves_replicated(*use.variable));
  return proof;
}

// For the Input whose first tensor is that feed.
Lineage lineage_of_input(const RunRequest& request, const Spread& spread, std::size_t feed) {
  if (request.is_eager) return request.late_feeds[feed].lineage;
  const GraphData& graph = *request.executable().plan.written;
  const Node& node = graph.nodes[graph.feeds[feed]];
  if (node.placement.group() == nullptr || node.attributes.get<bool>("per_member")) return {};
  // The processes of a program, or of a checkpoint, have compared what they feed.
  if (request.strand.ensemble || request.is_apart) return {.is_equal = true};
  return lineage_of_literal(spread, node.placement, request.feeds[feed]);
}

// Takes the operands' premises to those that the run leaves for its variables. Gives each node's.
std::vector<std::uint64_t> pass_premises_on(const Plan& plan, Premises& operands) {
  const auto places = places_of_variables(plan);
  std::vector<std::uint64_t> by_node;
  by_node.reserve(plan.written->nodes.size());
  std::size_t input = places.size();
  for (const Node& node : plan.written->nodes) {
    std::uint64_t premise = node.op->is_feed ? operands[input++] : 0;
    // A collective makes its members equal, whatever they gave, or else leaves nothing to prove.
    const bool passes_on = !node.call || node.call->kind == CollectiveKind::barrier ||
                           node.call->kind == CollectiveKind::send;
    for (std::size_t place = 0; passes_on && place < node.inputs.size(); ++place) {
      const ValueRef& value = node.inputs[place];
      if (node.reads_elements_of(place) && !value.component)
        premise = joined(premise, by_node[value.node]);
    }
    if (node.placement.group() == nullptr) premise = 0;
    if (node.variable) {
      std::uint64_t& held = operands[places.at(&node.variable->options())];
      const VariableAccess access = node.op->variable_access;
      if (access != VariableAccess::replaces) premise = premise == 0 ? held : joined(premise, held);
      if (access != VariableAccess::reads) held = premise;
    }
    by_node.push_back(premise);
  }
  return by_node;
}

void follow_variables(RunRequest& request, const EqualityProof& proof, const Premises& premises,
                      Run& run) {
  const Plan& plan = request.executable().plan;
  for (Index index = 0; index < plan.variable_uses.size(); ++index) {
    const VariableUse& use = plan.variable_uses[index];
    const VariableOptions& options = use.variable->options();
    const bool was_equal = proof.operands[index];
    const bool is_equal = proof.variables[index];
    use.record->is_replicated.store(is_equal, std::memory_order_relaxed);
    use.record->premise = is_equal ? premises[index] : 0;
    if (options.copies == VariableCopies::replicated && request.vote_context) {
      std::uint64_t& compared = request.vote_context->stamp.premises;
      compared = joined(compared, std::exchange(use.record->premise, 0));
    }
    if (options.placement.size() == 1) continue;
    // A program has been checked as a whole. A host's earlier runs may rely on what they will read.
    if (is_equal || (was_equal && !request.strand.ensemble)) run.turns.take_turn_at(index);
    if (is_equal && !was_equal) run.turns.rely_on_writes_to(index);
  }
}

}  // namespace

Lineage lineage_of_literal(const Spread& spread, const Placement& placement, const Tensor& tensor) {
  if (spread.processes() == 1 || spread.processes_of(placement.devices()).size() == 1)
    return {.is_equal = true};
  if (tensor.card() || tensor.bytes() > most_premise_bytes) return {};
  return {.is_equal = true, .premise = digest_of(tensor)};
}

std::shared_ptr<const EqualityProof> EqualityProofs::find(const Plan& plan,
                                                          const EqualityProof::Operands& operands) {
  {
    const std::lock_guard lock(lock_);
    for (const auto& proof : recent_) {
      if (proof && std::ranges::equal(proof->operands, operands)) return proof;
    }
  }
  auto proof = std::make_shared<const EqualityProof>(prove(plan, operands));
  const std::lock_guard lock(lock_);
  return recent_[made_++ % recent_.size()] = std::move(proof);
}

void follow_equality(RunRequest& request, const Spread& spread, Run* run) {
  const Plan& plan = request.executable().plan;
  if (!plan.has_group || (plan.variable_uses.empty() && !request.is_eager)) return;
  EqualityProof::Operands operands;
  Premises premises;
  for (const VariableUse& use : plan.variable_uses) {
    operands.push_back(use.record->is_replicated.load(std::memory_order_relaxed));
    premises.push_back(use.record->premise);
  }
  const std::vector<std::size_t>& feeds = plan.written->feeds;
  for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
    if (feed > 0 && feeds[feed] == feeds[feed - 1]) continue;
    const Lineage input = lineage_of_input(request, spread, feed);
    operands.push_back(input.is_equal);
    premises.push_back(input.premise);
  }
  const std::shared_ptr<const EqualityProof> proof =
      request.executable().proofs.find(plan, operands);
  if (!proof->refusal.ok()) throw Error(proof->refusal);

  std::vector<std::uint64_t> by_node;
  if (std::ranges::any_of(premises, [](std::uint64_t premise) { return premise != 0; }))
    by_node = pass_premises_on(plan, premises);
  if (run != nullptr) follow_variables(request, *proof, premises, *run);
  for (std::size_t index = 0; index < request.results.size(); ++index) {
    Lineage& result = request.results[index];
    result.is_equal = proof->outputs[index];
    if (result.is_equal && !by_node.empty())
      result.premise = by_node[plan.written->outputs[index].node];
  }
}

}  // namespace rondo
