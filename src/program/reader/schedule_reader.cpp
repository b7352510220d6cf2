#include "program/reader/schedule_reader.hpp"

#include <unordered_set>

#include "core/text.hpp"
#include "program/reader/literal.hpp"

namespace rondo {
namespace {

using Kind = YamlValue::Kind;

std::optional<std::int64_t> read_count(const YamlValue& entry, std::string_view key) {
  if (entry.find(key) == nullptr) return std::nullopt;
  const YamlValue& count = entry.at(key);
  return count.about("key", key, [&] { return read_at_least(count, 0); });
}

// A graph with predictions takes a whole epoch, since one run would give those of only one batch.
ScheduleStrand single_turn(std::size_t graph, std::span<const GraphReader> graphs) {
  return {.graphs = {graph}, .by_epoch = graphs[graph].has_predictions()};
}

class EntryReader {
 public:
  EntryReader(const Names& names, std::span<GraphReader> graphs) : names_(names), graphs_(graphs) {}

  std::vector<ScheduleStrand> read(const YamlValue& entry) {
    if (entry.is(Kind::scalar)) return {single_turn(take_graph(entry), graphs_)};
    entry.allow_keys({"graph", "together", "in_turn", "repeat", "until", "epochs", "steps",
                      "early_stopping", "keep_best"});
    const auto has = [&](std::string_view key) { return entry.find(key) != nullptr ? 1 : 0; };
    if (has("graph") + has("together") + has("in_turn") != 1) {
      entry.refuse("an entry of \"run\" needs exactly one of graph, together and in_turn");
    }
    if (has("graph") != 0) return {read_strand(entry, {take_graph(entry.at("graph"))})};

    const bool together = has("together") != 0;
    const YamlValue& listed = entry.at(together ? "together" : "in_turn");
    std::vector<std::size_t> graphs;
    for (const YamlValue& name : listed.list()) graphs.push_back(take_graph(name));
    if (graphs.empty()) listed.refuse("the list of graphs is empty");
    if (!together) return {read_strand(entry, std::move(graphs))};
    std::vector<ScheduleStrand> strands;
    strands.reserve(graphs.size());
    for (const std::size_t graph : graphs) strands.push_back(read_strand(entry, {graph}));
    return strands;
  }

 private:
  std::size_t take_graph(const YamlValue& name) {
    const std::size_t graph = names_.find(name);
    if (!taken_.insert(graph).second) name.refuse("the graph {} is listed twice", name.describe());
    return graph;
  }

  ScheduleStrand read_strand(const YamlValue& entry, std::vector<std::size_t> graphs) {
    const std::optional<std::int64_t> repeat = read_count(entry, "repeat");
    const std::optional<std::int64_t> epochs = read_count(entry, "epochs");
    if (repeat && epochs) entry.refuse("an entry takes \"repeat\" or \"epochs\", not both");
    ScheduleStrand strand{.graphs = std::move(graphs),
                          .rounds = epochs.value_or(repeat.value_or(1)),
                          .by_epoch = epochs.has_value()};
    GraphReader& first = graphs_[strand.graphs.front()];
    if (epochs && !first.has_dataset()) {
      entry.refuse("\"epochs\" needs a \"dataset\" in graph \"{}\"; without one, use \"repeat\"",
                   first.name());
    }
    if (const YamlValue* steps = entry.find("steps")) {
      if (!epochs) steps->refuse("\"steps\" cuts \"epochs\" short; alone, use \"repeat\"");
      if (!equal_in_any_case(entry.at("steps").text(), "all")) {
        strand.steps = read_count(entry, "steps");
      }
    }
    if (const YamlValue* until = entry.find("until")) {
      if (epochs || strand.graphs.size() > 1) {
        until->refuse("\"until\" goes with \"repeat\", and not with \"epochs\" or \"in_turn\"");
      }
      strand.until = first.add_condition(entry.at("until"));
    }
    check_whole_epochs(entry, strand);
    return strand;
  }

  void check_whole_epochs(const YamlValue& entry, const ScheduleStrand& strand) const {
    for (const std::size_t graph : strand.graphs) {
      if (!graphs_[graph].has_predictions() || strand.is_skipped()) continue;
      if (!strand.by_epoch) {
        entry.refuse(
            "graph \"{}\" has predictions, which need a pass over all its rows; give this entry "
            "\"epochs\"",
            graphs_[graph].name());
      }
      if (strand.steps && graph == strand.graphs.front()) {
        entry.at("steps").refuse(
            "\"steps\" would leave some rows of graph \"{}\" without their predictions",
            graphs_[graph].name());
      }
    }
  }

  const Names& names_;
  std::span<GraphReader> graphs_;
  std::unordered_set<std::size_t> taken_;
};

}  // namespace

std::vector<RunEntry> read_schedule(const YamlValue& root, const Names& names,
                                    std::span<GraphReader> graphs) {
  std::vector<RunEntry> schedule;
  if (root.find("run") == nullptr) {
    for (std::size_t graph = 0; graph < graphs.size(); ++graph) {
      schedule.push_back({root.where(), {single_turn(graph, graphs)}});
    }
    return schedule;
  }
  for (const YamlValue& entry : root.at("run").list()) {
    schedule.push_back({entry.where(), EntryReader(names, graphs).read(entry)});
  }
  return schedule;
}

}  // namespace rondo
