#include "program/schedule/graph_set.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/holder.hpp"
#include "core/text.hpp"
#include "files/stop.hpp"
#include "graph/graph_data.hpp"
#include "program/schedule/field_placement.hpp"
#include "runtime/job_services.hpp"

namespace rondo {
namespace {

// By graph and feed; those that get nothing are left empty.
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
      // Each Input has several names, of which one has the form that was given.
      const auto form_of = [](const std::string& text) {
        return std::pair(text.find('/') == std::string::npos, text.find('@') == std::string::npos);
      };
      for (const auto& place : places) {
        if (form_of(place.first) == form_of(name)) nearest.offer(place.first);
      }
      fail(Code::not_found, "the program has no Input \"{}\"{}", name, nearest.suggestion());
    }
    for (const auto& [place, dtype] : found->second) *place = as_declared(tensor, dtype);
  }
  return bound;
}

std::vector<bool> graphs_that_run(const ProgramDefinition& program) {
  std::vector<bool> runs(program.graphs.size());
  for (const RunEntry& entry : program.schedule) {
    for (const ScheduleStrand& strand : entry.strands) {
      if (strand.is_skipped()) continue;
      for (const std::size_t graph : strand.graphs) runs[graph] = true;
    }
  }
  return runs;
}

bool is_read_here(const ProgramDefinition& program, std::size_t dataset, const Runtime& runtime) {
  const auto is_here = [&](Device each) { return runtime.process_of(each) == runtime.process(); };
  for (const ProgramGraph& graph : program.graphs) {
    const GraphData& data = *GraphData::of(graph.graph);
    for (std::size_t feed = 0; graph.dataset == dataset && feed < graph.feeds.size(); ++feed) {
      if (graph.feeds[feed].kind == Feed::Kind::field &&
          std::ranges::any_of(data.nodes[data.feeds[feed]].placement.devices(), is_here))
        return true;
    }
  }
  return false;
}

Contents contents_of(const ProgramGraph& graph, LoadedDataset* data,
                     std::span<const Tensor> inputs) {
  Contents contents = graph.contents.get();
  for (std::size_t index = 0; index < graph.feeds.size(); ++index) {
    const Feed& feed = graph.feeds[index];
    if (feed.kind == Feed::Kind::input && inputs[index]) {
      std::uint64_t& digest = contents[content_name("input", feed.name)].digest;
      digest = mix(digest, digest_of(inputs[index]));
    }
    if (feed.kind != Feed::Kind::field || data == nullptr) continue;
    const Field& field = data->declared().fields[feed.field];
    if (const std::optional<std::uint64_t> digest = data->digest(feed.field))
      contents[content_name("field", field.name)] = {*digest, field.source.file.string()};
  }
  return contents;
}

std::string name_in_program(const ProgramGraph& graph, const std::string& name) {
  return name + " of " + content_name("graph", graph.name);
}

}  // namespace

GraphSet::GraphSet(const ProgramDefinition& program, Runtime& runtime,
                   const ProgramRunOptions& options, RunMemory* memory)
    : program_(program), datasets_(program.datasets.size()) {
  const std::stop_token stop = stop_of_loading(options, memory);
  std::vector<std::vector<Tensor>> inputs = bind_inputs(program, options.inputs);
  for (const auto& [name, tensor] : options.inputs) {
    if (runtime.processes() > 1)
      inputs_ += fmt::format("input {} #{:x}, ", name, digest_of(tensor));
  }
  LoadedDatasets own_datasets;
  LoadedDatasets& loaded = memory != nullptr ? memory->datasets : own_datasets;
  const auto load = [&](std::size_t index) -> LoadedDataset& {
    const bool is_read = runtime.processes() == 1 || is_read_here(program, index, runtime);
    return *(datasets_[index] = loaded.load(program, index, stop, is_read));
  };
  const std::vector<bool> runs = graphs_that_run(program);
  const JobServices services(runtime);
  std::vector<GraphRunner*> running;
  runners_.reserve(program.graphs.size());
  for (const ProgramGraph& graph : program.graphs) {
    const bool will_run = runs[runners_.size()];
    LoadedDataset* const data = will_run && graph.dataset ? &load(*graph.dataset) : nullptr;
    std::vector<Tensor>& given = inputs[runners_.size()];
    const bool is_compared = options.checkpoint || runtime.processes() > 1 || memory != nullptr;
    const Contents contents = is_compared ? contents_of(graph, data, given) : Contents();
    // Every process has the same metrics, and process 0 speaks for all.
    runners_.emplace_back(graph, data, std::move(given), services.scheduler(),
                          runtime.process() == 0 ? &services.logger() : nullptr);
    runners_.back().contents() = contents;
    throw_if_stopped(stop);
    if (!will_run) continue;
    runners_.back().prepare(runtime);
    running.push_back(&runners_.back());
  }
  place_fields(program, running, services);
  tables_ = loaded.tables(program);
  if (runtime.process() != 0 || (memory != nullptr && memory->has_begun)) return;
  for (const std::string& warning : program.warnings)
    services.logger().write(LogLevel::warning, "{}", warning);
}

void GraphSet::preload(const ProgramDefinition& program, RunMemory& memory,
                       const std::stop_token& stop) {
  const std::vector<bool> runs = graphs_that_run(program);
  for (std::size_t graph = 0; graph < runs.size(); ++graph) {
    const std::optional<std::size_t>& dataset = program.graphs[graph].dataset;
    if (!runs[graph] || !dataset) continue;
    const std::shared_ptr<LoadedDataset> data = memory.datasets.load(program, *dataset, stop, true);
    for (std::size_t field = 0; field < data->declared().fields.size(); ++field)
      std::ignore = data->digest(field);
  }
}

std::string GraphSet::summary() const {
  std::string text = inputs_;
  for (const std::shared_ptr<LoadedDataset>& dataset : datasets_) {
    if (!dataset) continue;
    text += counted(static_cast<std::size_t>(dataset->rows()), "row") + " in " +
            dataset->declared().name + ", ";
  }
  return text;
}

Contents GraphSet::contents() const {
  Contents all;
  for (const GraphRunner& runner : runners_) {
    for (const auto& [name, content] : runner.contents())
      all[name_in_program(runner.graph(), name)] = content;
  }
  return all;
}

void GraphSet::learn(const Contents& all) {
  for (GraphRunner& runner : runners_) {
    if (!runner.graph().dataset) continue;
    for (const Field& field : program_.datasets[*runner.graph().dataset].fields) {
      const std::string name = content_name("field", field.name);
      if (const auto found = all.find(name_in_program(runner.graph(), name)); found != all.end())
        runner.contents().try_emplace(name, found->second);
    }
  }
}

ProgramResult GraphSet::result() const {
  for (const std::shared_ptr<LoadedDataset>& dataset : datasets_) {
    if (dataset) dataset->check_unchanged();
  }
  ProgramResult result;
  Throughput training;
  for (const GraphRunner& graph : runners_) {
    graph.report_outputs(result.outputs);
    graph.report_metrics(result.metrics);
    if (!graph.graph().changes_variables) continue;
    training.samples += graph.total_throughput().samples;
    training.time += graph.total_throughput().time;
  }
  for (NamedOutput& output : result.outputs) {
    for (Component& part : output.components) part.tensor = for_host(std::move(part.tensor));
  }
  std::int64_t best_epoch = 0;
  for (const RunEntry& entry : program_.schedule) {
    const ScheduleStrand& strand = entry.strands.front();
    if (strand.monitor && !strand.is_skipped())
      best_epoch = runners_[strand.graphs[0]].kept_epoch().epoch;
  }
  if (best_epoch > 0) result.metrics.push_back({"best_epoch", static_cast<double>(best_epoch)});
  if (training.samples > 0)
    result.metrics.push_back({"samples_per_second", training.samples_per_second()});
  return result;
}

ProgramResult GraphSet::with_predictions(ProgramResult result) const {
  for (const GraphRunner& graph : runners_) graph.report_predictions(result);
  return result;
}

}  // namespace rondo
