#include "graph/wait_graph.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph_data.hpp"
#include "graph/placement.hpp"

namespace rondo {
namespace {

// Each component of each node is given the one vertex that it ends after, if there is any.
class Reducer {
 public:
  explicit Reducer(const GraphData& graph) : graph_(graph) {}

  WaitGraph reduce() && {
    for (const Node& node : graph_.nodes) add_node(node);
    pass_turns();
    return std::move(waits_);
  }

 private:
  using Vertex = std::optional<std::size_t>;
  using Vertices = std::vector<Vertex>;

  void add_node(const Node& node) {
    Vertices ends;
    for (const Device device : node.placement.devices()) {
      Vertices before = dependencies(node, ends.size());
      if (node.has_key()) {
        ends.emplace_back(add_use(*node.call, ends.size(), device, std::move(before)));
      } else if (node.variable) {
        Vertex& latest = latest_op(*node.variable, device);
        before.push_back(latest);
        ends.push_back(latest = join(std::move(before)));
        if (!node.writes_variable()) continue;
        writes_.push_back(latest);
        written_.insert(&node.variable->options());
      } else {
        ends.push_back(join(std::move(before)));
      }
    }
    // No member of an instance ends before all have arrived.
    if (node.call && !node.has_key()) std::ranges::fill(ends, join(ends));
    ends_.push_back(std::move(ends));
  }

  Vertices dependencies(const Node& node, std::size_t member) {
    const Device device = node.placement.devices()[member];
    Vertices before;
    for (const auto values : {node.inputs_of(member), std::span(node.after)}) {
      for (const ValueRef& value : values) {
        const auto rank = component_for(graph_, value, device);
        before.push_back(rank ? ends_[value.node][*rank] : whole(value.node));
      }
    }
    return before;
  }

  Vertex whole(std::size_t node) {
    const auto [entry, is_new] = wholes_.try_emplace(node);
    if (is_new) entry->second = join(ends_[node]);
    return entry->second;
  }

  std::size_t add_use(const CollectiveCall& call, std::size_t rank, Device device,
                      Vertices before) {
    const auto [entry, is_new] =
        meetings_.try_emplace(Meeting::of(call, device), waits_.meetings.size());
    if (is_new) waits_.meetings.push_back(entry->first);
    const std::size_t vertex = add_vertex(distinct(std::move(before)));
    waits_.uses.push_back(
        {ends_.size(), rank, entry->second, Meeting::participant_of(call, device), vertex});
    return vertex;
  }

  Vertex& latest_op(const Variable& variable, Device device) {
    const auto [entry, is_new] = latest_ops_[&variable.options()].try_emplace(device);
    if (is_new) {
      entry->second = add_vertex({});
      waits_.turns.push_back({&variable.options(), device, *entry->second});
    }
    return entry->second;
  }

  // A run passes on all the copies of a variable together, and those that it writes only after its
  // last write. Among processes, it learns of the others' writes only as it ends.
  void pass_turns() {
    const Vertex all_written = join(writes_);
    std::unordered_map<const VariableOptions*, std::size_t> passed;
    for (WaitGraph::Turn& turn : waits_.turns) {
      const auto [entry, is_new] = passed.try_emplace(turn.variable);
      if (is_new) {
        Vertices last_ops;
        for (const auto& [device, vertex] : latest_ops_[turn.variable]) last_ops.push_back(vertex);
        if (written_.contains(turn.variable)) last_ops.push_back(all_written);
        entry->second = *join(std::move(last_ops));
      }
      turn.passed = turn.passed_if_shared = entry->second;
    }
    if (!all_written) return;
    const std::size_t end = *join(last_vertices());
    for (WaitGraph::Turn& turn : waits_.turns) {
      if (written_.contains(turn.variable)) turn.passed_if_shared = end;
    }
  }

  [[nodiscard]] Vertices last_vertices() const {
    Vertices last;
    for (std::size_t vertex = 0; vertex < waits_.successors.size(); ++vertex) {
      if (waits_.successors[vertex].empty()) last.emplace_back(vertex);
    }
    return last;
  }

  static Vertices distinct(Vertices vertices) {
    std::erase(vertices, std::nullopt);
    std::ranges::sort(vertices);
    vertices.erase(std::ranges::unique(vertices).begin(), vertices.end());
    return vertices;
  }

  Vertex join(Vertices vertices) {
    vertices = distinct(std::move(vertices));
    if (vertices.size() > 1) return add_vertex(vertices);
    return vertices.empty() ? std::nullopt : vertices[0];
  }

  std::size_t add_vertex(const Vertices& before) {
    const std::size_t vertex = waits_.successors.size();
    waits_.successors.emplace_back();
    for (const Vertex& earlier : before) waits_.successors[*earlier].push_back(vertex);
    return vertex;
  }

  const GraphData& graph_;
  WaitGraph waits_;
  /// By node and rank.
  std::vector<Vertices> ends_;
  std::unordered_map<std::size_t, Vertex> wholes_;
  std::unordered_map<Meeting, std::size_t, Meeting::Hash> meetings_;
  std::unordered_map<const VariableOptions*, std::map<Device, Vertex>> latest_ops_;
  Vertices writes_;
  std::unordered_set<const VariableOptions*> written_;
};

}  // namespace

WaitGraph make_wait_graph(const GraphData& graph) {
  const auto may_wait = [](const Node& node) { return node.variable || node.has_key(); };
  return std::ranges::any_of(graph.nodes, may_wait) ? Reducer(graph).reduce() : WaitGraph{};
}

}  // namespace rondo
