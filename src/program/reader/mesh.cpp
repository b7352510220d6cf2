#include "program/reader/mesh.hpp"

#include <algorithm>

#include "graph/graph_data.hpp"
#include "program/reader/literal.hpp"

namespace rondo {

void Declarations::read_mesh() {
  const auto is_split = [](const YamlValue& variable) { return variable.find("split") != nullptr; };
  if (root_.find("mesh") == nullptr) {
    if (std::ranges::any_of(root_.list_at("variables"), is_split)) mesh_.emplace(devices());
    return;
  }
  std::vector<MeshAxis> axes;
  for (const auto& [name, size] : root_.mapping_at("mesh"))
    axes.push_back({std::string(name.text()), static_cast<std::size_t>(read_at_least(size, 1))});
  root_.at("mesh").here([&] { mesh_.emplace(devices(), axes); });
}

// An axis, a mapping, or a list of mappings.
Sharding Declarations::read_sharding(const YamlValue& marks) {
  if (marks.is(YamlValue::Kind::scalar)) return {{.axis = read_integer(marks)}};
  Sharding sharding;
  for (const YamlValue& mark : marks.is(YamlValue::Kind::list)
                                   ? std::span<const YamlValue>(marks.list())
                                   : std::span(&marks, 1)) {
    mark.allow_keys({"axis", "block", "over"});
    Split& split = sharding.emplace_back(Split{.axis = read_integer(mark.at("axis"))});
    if (mark.find("block") != nullptr) split.block = read_at_least(mark.at("block"), 1);
    if (mark.find("over") != nullptr) split.over = mark.at("over").text();
  }
  return sharding;
}

std::vector<std::pair<std::string, Variable>> Declarations::mark_variables(
    Partitioner& partitioner) const {
  std::vector<std::pair<std::string, Variable>> named = named_variables();
  for (std::size_t index = 0; index < named.size(); ++index) {
    const Origin& origin = origins_[index];
    Variable& variable = named[index].second;
    variable = origin.place.here([&] { return partitioner.mark(variable, origin.sharding); });
  }
  return named;
}

void shard_program(ProgramDefinition& program, const Declarations& declarations,
                   const OpRegistry& registry) {
  const Mesh& mesh = *declarations.mesh();
  const bool shares_rows = std::ranges::count(mesh.axes(), "data", &MeshAxis::name) > 0;
  Partitioner partitioner(mesh, registry);
  program.variables = declarations.mark_variables(partitioner);
  for (ProgramGraph& graph : program.graphs) {
    const GraphData& whole = *GraphData::of(graph.graph);
    std::vector<ShardingMark> marks;
    for (std::size_t feed = 0; shares_rows && feed < graph.feeds.size(); ++feed) {
      if (graph.feeds[feed].kind == Feed::Kind::rows)
        marks.push_back({{whole.feeds[feed]}, {{.axis = 0, .over = "data"}}});
    }
    graph.graph = partitioner.shard(graph.graph, marks);
    graph.is_sharded = true;
    // An Input that takes one tensor a member now takes more.
    const std::vector<std::size_t>& inputs = GraphData::of(graph.graph)->feeds;
    const std::vector<Feed> before = std::exchange(graph.feeds, {});
    for (std::size_t feed = 0, old = 0; feed < inputs.size(); ++feed) {
      if (feed > 0 && inputs[feed] != inputs[feed - 1]) ++old;
      graph.feeds.push_back(before[old]);
    }
  }
}

}  // namespace rondo
