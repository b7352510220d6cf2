#include "program/reader/monitor_reader.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "graph/graph_data.hpp"
#include "program/reader/literal.hpp"

namespace rondo {
namespace {

void find_monitored_metric(const YamlValue& name, const ProgramDefinition& program,
                           const ScheduleStrand& strand, Monitor& monitor) {
  monitor.name = name.text();
  std::vector<std::string> known;
  for (const std::size_t graph : strand.graphs) {
    const std::vector<std::string>& metrics = program.graphs[graph].metrics;
    if (const auto found = std::ranges::find(metrics, monitor.name); found != metrics.end()) {
      monitor.graph = graph;
      monitor.metric = static_cast<std::size_t>(found - metrics.begin());
      return;
    }
    known.insert(known.end(), metrics.begin(), metrics.end());
  }
  name.fail(Code::not_found, "the graphs of this entry have no metric {}; they have {}",
            name.describe(), known.empty() ? "none" : fmt::to_string(fmt::join(known, ", ")));
}

// Only a whole name counts: a `negative_loss` rises, and an `accuracy_gap` falls.
bool is_higher_better(const YamlValue& settings, const ProgramGraph& graph,
                      const std::string& metric) {
  if (settings.is(YamlValue::Kind::mapping) && settings.find("mode") != nullptr) {
    const YamlValue& mode = settings.at("mode");
    const std::string word = lower_case(mode.text());
    if (word != "min" && word != "max") mode.refuse("mode {} is not min or max", mode.describe());
    return word == "max";
  }
  const std::string word = lower_case(metric.substr(graph.name.size() + 1));
  if (word == "loss" || word == "error" || word == "accuracy") return word == "accuracy";
  settings.refuse(
      "is a lower or a higher \"{0}\" better? Say which, as in {{metric: {0}, mode: min}} or "
      "mode: max",
      metric);
}

// `settings` is a mapping, or just the metric's name.
Monitor read_monitor(const YamlValue& settings, const ProgramDefinition& program,
                     const ScheduleStrand& strand) {
  const bool is_mapping = settings.is(YamlValue::Kind::mapping);
  Monitor monitor;
  find_monitored_metric(is_mapping ? settings.at("metric") : settings, program, strand, monitor);
  monitor.is_higher_better =
      is_higher_better(settings, program.graphs[monitor.graph], monitor.name);
  if (!is_mapping || settings.find("min_delta") == nullptr) return monitor;
  const YamlValue& delta = settings.at("min_delta");
  monitor.min_delta = delta.about("key", "min_delta", [&] { return read_number(delta); });
  if (!std::isfinite(monitor.min_delta) || monitor.min_delta < 0)
    delta.refuse("min_delta must be 0 or more, and finite, not {}", delta.describe());
  return monitor;
}

std::optional<bool> flag_in(const YamlValue& value) {
  return value.is(YamlValue::Kind::scalar) ? parse_flag(value.text()) : std::nullopt;
}

Monitor read_early_stopping(const YamlValue& entry, const ProgramDefinition& program,
                            const ScheduleStrand& strand) {
  const YamlValue& settings = entry.at("early_stopping");
  if (!settings.is(YamlValue::Kind::mapping))
    settings.refuse("early_stopping takes a mapping, such as {{metric: valid_loss, patience: 5}}");
  Monitor monitor = settings.about("key", "early_stopping", [&] {
    settings.allow_keys({"metric", "patience", "min_delta", "mode"});
    Monitor read = read_monitor(settings, program, strand);
    const YamlValue& patience = settings.at("patience");
    read.patience = patience.about("key", "patience", [&] { return read_at_least(patience, 1); });
    return read;
  });
  if (entry.find("keep_best") == nullptr) return monitor;
  const std::optional<bool> keeps_best = flag_in(entry.at("keep_best"));
  if (!keeps_best) {
    entry.at("keep_best")
        .refuse("beside early_stopping, whose metric finds the best, keep_best is true or false");
  }
  monitor.keeps_best = *keeps_best;
  return monitor;
}

std::optional<Monitor> read_keep_best(const YamlValue& settings, const ProgramDefinition& program,
                                      const ScheduleStrand& strand) {
  if (const std::optional<bool> flag = flag_in(settings)) {
    if (*flag) settings.refuse("keep_best needs a metric, as in keep_best: valid_loss");
    return std::nullopt;
  }
  return settings.about("key", "keep_best", [&] {
    if (settings.is(YamlValue::Kind::mapping)) settings.allow_keys({"metric", "min_delta", "mode"});
    return read_monitor(settings, program, strand);
  });
}

// The model's variables that the strand changes.
std::vector<std::string> variables_to_keep(const ProgramDefinition& program,
                                           const ScheduleStrand& strand) {
  std::set<const VariableOptions*> written;
  for (const std::size_t graph : strand.graphs) {
    for (const Node& node : GraphData::of(program.graphs[graph].graph)->nodes) {
      if (node.writes_variable()) written.insert(&node.variable->options());
    }
  }
  std::vector<std::string> names;
  for (const auto& [name, variable] : program.variables) {
    if (written.contains(&variable.options()) && !program.optimizer_state.contains(name))
      names.push_back(name);
  }
  return names;
}

// Entries share a variable's best copy, since each has done with it when the next starts.
void add_best_copies(ProgramDefinition& program, Monitor& monitor) {
  std::map<std::string, Variable> variables(program.variables.begin(), program.variables.end());
  GraphBuilder keeping(program.devices, "keep_best");
  GraphBuilder swapping(program.devices, "restore_best");
  const auto read = [](GraphBuilder& builder, const Variable& from) {
    return builder.add(
        {.name = from.options().name, .op = "Read", .attributes = {{"variable", from}}});
  };
  const auto assign = [](GraphBuilder& builder, const Variable& to, const ValueRef& value) {
    builder.add(
        {.name = to.options().name,
         .op = "Assign",
         .inputs = {value},
         .attributes = {{"variable", to}, {"validate_shape", !to.options().is_reshapable}}});
  };
  for (const std::string& name : monitor.kept) {
    const Variable& variable = variables.at(name);
    std::string& copy_name = program.best_copies[name];
    if (copy_name.empty()) {
      for (copy_name = name; variables.contains(copy_name);) copy_name.insert(0, "best.");
      VariableOptions options = variable.options();
      options.name = copy_name;
      options.values.clear();
      program.variables.emplace_back(copy_name, Variable(std::move(options)));
      variables.insert(program.variables.back());
    }
    const Variable& copy = variables.at(copy_name);
    assign(keeping, copy, read(keeping, variable));
    const ValueRef last = read(swapping, variable);
    assign(swapping, variable, read(swapping, copy));
    assign(swapping, copy, last);
  }
  monitor.keeping = std::move(keeping).build();
  monitor.swapping = std::move(swapping).build();
}

}  // namespace

void read_monitors(const YamlValue& root, ProgramDefinition& program) {
  const std::span<const YamlValue> entries = root.list_at("run");
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const YamlValue& entry = entries[index];
    if (!entry.is(YamlValue::Kind::mapping)) continue;
    const bool stops = entry.find("early_stopping") != nullptr;
    const std::string_view key = stops ? "early_stopping" : "keep_best";
    if (entry.find(key) == nullptr) continue;
    ScheduleStrand& strand = program.schedule[index].strands.front();
    if (!strand.by_epoch || entry.find("together") != nullptr) {
      entry.at(key).refuse(
          "\"{}\" compares epochs, so its entry needs \"epochs\", and \"in_turn\" or \"graph\"",
          key);
    }
    strand.monitor = stops ? read_early_stopping(entry, program, strand)
                           : read_keep_best(entry.at(key), program, strand);
    if (!strand.monitor || !strand.monitor->keeps_best) continue;
    for (const ProgramGraph& graph : program.graphs) {
      if (std::ranges::count(graph.metrics, "best_epoch") > 0)
        entry.at(key).refuse("it reports \"best_epoch\", which is the name of another metric");
    }
    strand.monitor->kept = variables_to_keep(program, strand);
    if (!strand.monitor->kept.empty()) add_best_copies(program, *strand.monitor);
  }
}

}  // namespace rondo
