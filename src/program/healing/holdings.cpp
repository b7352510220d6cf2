#include "program/healing/holdings.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "files/safetensors.hpp"
#include "program/checkpoint/state_text.hpp"

namespace rondo {
namespace {

std::int64_t runs_of(const Checkpoint& state) {
  std::int64_t runs = 0;
  for (const auto& [name, graph] : state.program->graphs) runs += graph.runs;
  return runs;
}

}  // namespace

std::vector<HeldPlace> places_of(const ProgramDefinition& program, Checkpoint& state) {
  std::map<std::string, const std::pair<std::string, Variable>*> declared;
  for (const auto& variable : program.variables)
    declared[escape_tensor_name(variable.first)] = &variable;
  const std::int64_t runs = runs_of(state);
  std::vector<HeldPlace> places;
  for (const auto& [name, saved] : tensors_of(state)) {
    HeldPlace& place = places.emplace_back(
        HeldPlace{fmt::format("{} {}", saved.graph != nullptr ? saved.graph->runs : runs, name),
                  saved.tensor});
    if (saved.variable == nullptr) continue;
    const auto& [label, variable] = *declared.at(saved.variable->first);
    place.variable = &label;
    place.devices = variable.options().placement.devices();
    if (saved.variable->second.copies.size() > 1)
      place.devices = place.devices.subspan(saved.copy, 1);
  }
  return places;
}

void Holdings::add(const ProgramDefinition& program, Checkpoint state,
                   std::span<const Device> devices, std::string metrics) {
  for (const HeldPlace& place : places_of(program, state)) {
    const bool is_own = std::ranges::find_first_of(place.devices, devices) != place.devices.end();
    if (*place.tensor || is_own) tensors.try_emplace(place.name, *place.tensor);
  }
  HeldState held{runs_of(state), state_text(state), std::move(metrics)};
  if (std::ranges::count(states, held) == 0) states.push_back(std::move(held));
}

}  // namespace rondo
