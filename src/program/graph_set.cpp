#include "program/graph_set.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/digest.hpp"
#include "core/text.hpp"
#include "files/stop.hpp"
#include "graph/graph_data.hpp"
#include "program/inputs.hpp"

namespace rondo {
namespace {

std::vector<bool> graphs_that_run(const ProgramDefinition& program) {
  std::vector<bool> runs(program.graphs.size());
  for (const RunEntry& entry : program.schedule) {
    for (const Lane& lane : entry.lanes) {
      if (lane.is_skipped()) continue;
      for (const std::size_t graph : lane.graphs) runs[graph] = true;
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

}  // namespace

GraphSet::GraphSet(const ProgramDefinition& program, Runtime& runtime,
                   const ProgramRunOptions& options)
    : datasets_(program.datasets.size()) {
  const std::stop_token& stop = options.stop;
  std::vector<std::vector<Tensor>> inputs = bind_inputs(program, options.inputs);
  for (const auto& [name, tensor] : options.inputs) {
    if (runtime.processes() > 1)
      inputs_ += fmt::format("input {} #{:x}, ", name, digest_of(tensor));
  }
  const auto load = [&](std::size_t index) -> const LoadedDataset& {
    std::optional<LoadedDataset>& dataset = datasets_[index];
    if (dataset) return *dataset;
    dataset.emplace(program.datasets[index], stop,
                    runtime.processes() == 1 || is_read_here(program, index, runtime));
    for (std::size_t field = 0; field < program.datasets[index].fields.size(); ++field)
      fields_->add(dataset->field(field));
    return *dataset;
  };
  const std::vector<bool> runs = graphs_that_run(program);
  for (const ProgramGraph& graph : program.graphs) {
    const bool will_run = runs[runners_.size()];
    runners_.emplace_back(graph, will_run && graph.dataset ? &load(*graph.dataset) : nullptr,
                          std::move(inputs[runners_.size()]));
    throw_if_stopped(stop);
    if (will_run) runners_.back().prepare(runtime);
  }
}

std::string GraphSet::summary() const {
  std::string text = inputs_;
  for (const std::optional<LoadedDataset>& dataset : datasets_) {
    if (!dataset) continue;
    text += counted(static_cast<std::size_t>(dataset->rows()), "row") + " in " +
            dataset->declared().name + ", ";
  }
  return text;
}

ProgramResult GraphSet::result() const {
  ProgramResult result;
  Throughput training;
  for (const GraphRunner& graph : runners_) {
    graph.report_outputs(result.outputs);
    graph.report_metrics(result.metrics);
    if (!graph.graph().changes_variables) continue;
    training.samples += graph.total_throughput().samples;
    training.time += graph.total_throughput().time;
  }
  if (training.samples > 0)
    result.metrics.push_back({"samples_per_second", training.samples_per_second()});
  return result;
}

}  // namespace rondo
