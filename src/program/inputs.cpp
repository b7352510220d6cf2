#include "program/inputs.hpp"

#include <map>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "files/tensor_file.hpp"
#include "graph/graph_data.hpp"

namespace rondo {

std::vector<std::vector<Tensor>> bind_inputs(
    const ProgramDefinition& program, std::span<const std::pair<std::string, Tensor>> given) {
  std::vector<std::vector<Tensor>> bound(program.graphs.size());
  std::map<std::string, std::vector<std::pair<Tensor*, DType>>> places;
  for (std::size_t index = 0; index < bound.size(); ++index) {
    const ProgramGraph& graph = program.graphs[index];
    const GraphData& data = *GraphData::of(graph.graph);
    bound[index].resize(graph.feeds.size());
    for (std::size_t feed = 0, rank = 0; feed < graph.feeds.size(); ++feed) {
      rank = feed > 0 && data.feeds[feed] == data.feeds[feed - 1] ? rank + 1 : 0;
      if (graph.feeds[feed].kind != Feed::Kind::input) continue;
      const Node& node = data.nodes[data.feeds[feed]];
      const std::pair place{&bound[index][feed], node.attributes.get<DType>("dtype")};
      for (const std::string& name :
           {graph.feeds[feed].name, graph.name + '/' + graph.feeds[feed].name}) {
        places[name].push_back(place);
        if (node.feed_count() == node.placement.size())
          places[name + '@' + to_string(node.placement.devices()[rank])].push_back(place);
      }
    }
  }
  for (const auto& [name, tensor] : given) {
    if (!tensor) refuse("the input \"{}\" holds no tensor", name);
    const std::size_t at = std::min(name.find('@'), name.size());
    const auto found = places.find(name.substr(0, at) + lower_case(name.substr(at)));
    if (found == places.end()) {
      NearestName nearest(name);
      for (const auto& place : places) nearest.offer(place.first);
      fail(Code::not_found, "the program has no Input \"{}\"{}", name, nearest.suggestion());
    }
    for (const auto& [place, dtype] : found->second) *place = as_declared(tensor, dtype);
  }
  return bound;
}

}  // namespace rondo
