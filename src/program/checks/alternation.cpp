#include "program/checks/alternation.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "core/fail.hpp"
#include "graph/rehearsal.hpp"
#include "graph/replication.hpp"

namespace rondo {
namespace {

using StrandGraphs = std::vector<const GraphData*>;

// By strand: a variable that may be replicated and that another strand uses too, or null.
std::vector<const VariableOptions*> find_shared_replicas(const StrandGraphs& graphs) {
  struct Sharing {
    std::size_t last_strand = 0;
    std::size_t strands = 0;
    bool stays_replicated = true;
  };
  std::map<const VariableOptions*, Sharing> variables;
  const auto may_be_replicated = [](const Variable& each) {
    return each.options().copies != VariableCopies::per_rank;
  };
  for (std::size_t strand = 0; strand < graphs.size(); ++strand) {
    const Replication replication(*graphs[strand], may_be_replicated,
                                  [](std::size_t, const Node&) { return true; });
    for (const Node& node : graphs[strand]->nodes) {
      if (!node.variable || node.variable->options().placement.size() == 1) continue;
      Sharing& sharing = variables[&node.variable->options()];
      if (sharing.strands == 0 || sharing.last_strand != strand) ++sharing.strands;
      sharing.last_strand = strand;
      sharing.stays_replicated &= replication.leaves_replicated(*node.variable);
    }
  }
  std::vector<const VariableOptions*> shared(graphs.size());
  for (std::size_t strand = 0; strand < graphs.size(); ++strand) {
    for (const Node& node : graphs[strand]->nodes) {
      const auto found =
          node.variable ? variables.find(&node.variable->options()) : variables.end();
      if (found != variables.end() && found->second.strands > 1 && found->second.stays_replicated)
        shared[strand] = found->first;
    }
  }
  return shared;
}

// By strand: a number that it has in common with those that keys join it to, directly or not.
std::vector<std::size_t> join_by_keys(const StrandGraphs& graphs) {
  std::vector<std::size_t> sets(graphs.size());
  std::iota(sets.begin(), sets.end(), std::size_t{0});
  std::unordered_map<Meeting, std::size_t, Meeting::Hash> first_users;
  for (std::size_t strand = 0; strand < graphs.size(); ++strand) {
    for (const Meeting& meeting : graphs[strand]->waits.meetings) {
      const std::size_t own = sets[strand];
      const std::size_t other = sets[first_users.try_emplace(meeting, strand).first->second];
      if (own != other) std::ranges::replace(sets, own, other);
    }
  }
  return sets;
}

// Whether the strands of that set which use a key all use it equally often in a run.
bool run_at_one_rate(const StrandGraphs& graphs, const std::vector<std::size_t>& sets,
                     std::size_t set) {
  std::unordered_map<Meeting, std::map<std::size_t, std::size_t>, Meeting::Hash> uses;
  for (std::size_t strand = 0; strand < graphs.size(); ++strand) {
    if (sets[strand] != set) continue;
    const WaitGraph& waits = graphs[strand]->waits;
    for (const WaitGraph::Use& use : waits.uses)
      ++uses[waits.meetings[use.meeting]][use.participant];
  }
  return std::ranges::all_of(uses, [](const auto& key) {
    return std::ranges::all_of(key.second, [&](const auto& participant) {
      return participant.second == key.second.begin()->second;
    });
  });
}

// Whether a run may wait at a key while it has its turn at a variable.
bool waits_in_turn(const GraphData& graph) {
  const WaitGraph& waits = graph.waits;
  std::vector<bool> is_after_key(waits.successors.size());
  for (const WaitGraph::Use& use : waits.uses) is_after_key[use.vertex] = true;
  for (std::size_t vertex = 0; vertex < is_after_key.size(); ++vertex) {
    if (!is_after_key[vertex]) continue;
    for (const std::size_t next : waits.successors[vertex]) is_after_key[next] = true;
  }
  return std::ranges::any_of(
      waits.turns, [&](const WaitGraph::Turn& turn) -> bool { return is_after_key[turn.passed]; });
}

// Around one run of each strand: a participant that none of them supplies is an earlier or a later
// run's.
class OtherRounds final : public Surroundings {
 public:
  [[nodiscard]] bool is_over(const InstanceName&) const override { return false; }
  [[nodiscard]] bool comes_anyway(const InstanceName&, std::size_t) const override { return true; }
  [[nodiscard]] std::optional<std::size_t> comes_after(const Meeting&, std::size_t) const override {
    return std::nullopt;
  }
};

bool round_ends(const StrandGraphs& graphs, std::vector<std::size_t> order,
                const KeyBalance& balance, bool spans_processes) {
  const std::size_t alternating = order.size();
  for (std::size_t strand = 0; strand < graphs.size(); ++strand) {
    if (std::ranges::count(order, strand) == 0) order.push_back(strand);
  }
  std::unordered_map<Meeting, std::uint64_t, Meeting::Hash> channels;
  std::map<std::pair<std::uint64_t, std::size_t>, std::uint64_t> earlier;
  std::vector<RehearsedRun> runs;
  runs.reserve(order.size());
  for (const std::size_t strand : order) {
    RehearsedRun run{.graph = graphs[strand], .spans_processes = spans_processes};
    if (runs.size() < alternating) {
      for (const WaitGraph::Turn& turn : run.graph->waits.turns) run.turns.insert(turn.variable);
    }
    for (const WaitGraph::Use& use : run.graph->waits.uses) {
      const Meeting& meeting = run.graph->waits.meetings[use.meeting];
      const std::uint64_t channel = channels.try_emplace(meeting, channels.size()).first->second;
      run.instances.push_back({channel, balance.uses(meeting, use.participant) +
                                            earlier[{channel, use.participant}]++});
    }
    runs.push_back(std::move(run));
  }
  const Rehearsal rehearsal(runs, OtherRounds());
  for (std::size_t run = 0; run < runs.size(); ++run) {
    if (!rehearsal.ends(run)) return false;
  }
  return true;
}

// If none is found, the file's stands, and the watchdog explains any deadlock that comes of it.
std::vector<std::size_t> order_that_ends(const StrandGraphs& graphs,
                                         const std::vector<std::size_t>& strands,
                                         const KeyBalance& balance, bool spans_processes) {
  constexpr int most_orders = 720;
  std::vector<std::size_t> order = strands;
  for (int count = 0; count < most_orders; ++count) {
    if (round_ends(graphs, order, balance, spans_processes)) return order;
    if (!std::ranges::next_permutation(order).found) break;
  }
  return strands;
}

}  // namespace

std::vector<std::size_t> plan_alternation(const ProgramDefinition& program, const RunEntry& entry,
                                          const KeyBalance& balance, bool has_other_processes) {
  if (entry.strands.size() == 1 || entry.strands[0].is_skipped()) return {};
  StrandGraphs graphs;
  for (const ScheduleStrand& strand : entry.strands)
    graphs.push_back(GraphData::of(program.graphs[strand.graphs[0]].graph).get());
  const std::vector<const VariableOptions*> shared = find_shared_replicas(graphs);
  std::vector<std::size_t> strands;
  for (std::size_t strand = 0; strand < graphs.size(); ++strand) {
    if (shared[strand] != nullptr) strands.push_back(strand);
  }
  if (strands.empty()) return {};

  const std::vector<std::size_t> sets = join_by_keys(graphs);
  const auto may_wait_in_turn = [&](std::size_t strand) { return waits_in_turn(*graphs[strand]); };
  std::map<std::size_t, std::size_t> first_in_set;
  for (const std::size_t strand : strands) {
    const auto [first, is_new] = first_in_set.try_emplace(sets[strand], strand);
    if (is_new || run_at_one_rate(graphs, sets, sets[strand])) continue;
    if (!has_other_processes && std::ranges::none_of(strands, may_wait_in_turn)) return {};
    refuse(
        "{}: graphs \"{}\" and \"{}\" must alternate to keep variable \"{}\" replicated, "
        "but their keys make them run at different rates; use in_turn, or declare the "
        "variable per_rank",
        entry.origin, graphs[first->second]->name, graphs[strand]->name, shared[strand]->name);
  }
  if (first_in_set.size() < strands.size())
    return order_that_ends(graphs, strands, balance, has_other_processes);
  return has_other_processes ? strands : std::vector<std::size_t>();
}

}  // namespace rondo
