#include "program/checkpoint/saved_state.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/same_bits.hpp"

namespace rondo {

std::vector<SavedOutput*> SavedGraph::all_outputs() {
  std::vector<SavedOutput*> all;
  all.reserve(2 * outputs.size());
  for (SavedOutput& output : outputs) all.push_back(&output);
  if (!best) return all;
  for (SavedOutput& output : best->outputs) all.push_back(&output);
  return all;
}

std::string copy_name(const std::string& name, std::size_t copy, std::size_t copies) {
  return copies == 1 ? name : fmt::format("{}@{}", name, copy);
}

std::map<std::string, SavedTensor> tensors_of(Checkpoint& checkpoint) {
  std::map<std::string, SavedTensor> tensors;
  const auto add = [&](const std::string& name, Copies& copies, SavedTensor place) {
    for (; place.copy < copies.size(); ++place.copy) {
      place.tensor = &copies[place.copy];
      tensors[copy_name(name, place.copy, copies.size())] = place;
    }
  };
  for (auto& variable : checkpoint.variables)
    add(variable.first, variable.second.copies, {.variable = &variable});
  if (!checkpoint.program) return tensors;
  for (auto& [name, graph] : checkpoint.program->graphs) {
    for (SavedOutput& output : graph.outputs)
      add("@output/" + output.name, output.copies, {.graph = &graph});
    for (SavedPrediction& prediction : graph.predictions)
      tensors["@prediction/" + prediction.name] = {.tensor = &prediction.rows, .graph = &graph};
    if (!graph.best) continue;
    for (SavedOutput& output : graph.best->outputs)
      add("@best/output/" + output.name, output.copies, {});
    for (SavedPrediction& prediction : graph.best->predictions)
      tensors["@best/prediction/" + prediction.name] = {&prediction.rows};
  }
  std::vector<SavedBacklog>& backlogs = checkpoint.program->backlogs;
  for (std::size_t key = 0; key < backlogs.size(); ++key) {
    for (std::size_t place = 0; place < backlogs[key].values.size(); ++place)
      tensors[fmt::format("@sent/{}/{}", key, place)] = {&backlogs[key].values[place]};
  }
  return tensors;
}

void merge_equal_copies(SavedVariables& variables) {
  for (auto& [name, variable] : variables) {
    if (variable.copies.size() < 2 || variable.shares || !all_same_bits(variable.copies)) continue;
    if (!variable.is_replicated.value_or(false)) variable.equal_members = variable.copies.size();
    variable.copies.resize(1);
  }
}

void keep_one_copy(Copies& copies) {
  const auto own = std::ranges::find_if(copies, [](const Tensor& copy) { return bool(copy); });
  if (own != copies.end()) std::swap(*own, copies.front());
  copies.resize(1);
}

}  // namespace rondo
