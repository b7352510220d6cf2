#include "program/healing/restart_plan.hpp"

#include <algorithm>
#include <functional>

#include "core/fail.hpp"

namespace rondo {
namespace {

std::optional<TensorSupply> find_supply(std::span<const StateOffer> offers, const Spread& spread,
                                        const NeededTensor& need) {
  const auto has_it = [&](const StateOffer& offer) { return offer.tensors.contains(need.name); };
  const auto holder = std::ranges::find_if(offers, has_it);
  if (holder == offers.end()) return std::nullopt;
  TensorSupply supply{need.name, holder->tensors.at(need.name),
                      static_cast<std::uint32_t>(holder - offers.begin())};
  if (!supply.type) return supply;
  supply.to = need.variable != nullptr ? spread.processes_of(need.devices) : spread.everyone();
  std::erase_if(supply.to, [&](std::uint32_t process) { return has_it(offers[process]); });
  return supply;
}

// A survivor may lack its own copy of one state, if a failed run had updated that already.
bool is_lost_copy(std::span<const StateOffer> offers, const NeededTensor& need) {
  return need.devices.size() == 1 && std::ranges::none_of(offers, [&](const StateOffer& offer) {
           return std::ranges::count(offer.devices, need.devices[0]) > 0;
         });
}

}  // namespace

RestartPlan plan_restart(std::span<const StateOffer> offers, const Spread& spread,
                         FunctionRef<std::vector<NeededTensor>(const HeldState&)> needs_of) {
  std::vector<const HeldState*> states;
  for (const StateOffer& offer : offers) {
    for (const HeldState& state : offer.states) states.push_back(&state);
  }
  std::ranges::stable_sort(states, std::greater{}, &HeldState::runs);
  std::string lost_variable;
  for (const HeldState* state : states) {
    RestartPlan plan{state};
    for (const NeededTensor& need : needs_of(*state)) {
      std::optional<TensorSupply> supply = find_supply(offers, spread, need);
      if (supply) {
        plan.supplies.push_back(*std::move(supply));
        continue;
      }
      plan.state = nullptr;
      if (lost_variable.empty() && state->runs > 0 && is_lost_copy(offers, need))
        lost_variable =
            fmt::format("variable \"{}\" on {}", *need.variable, to_string(need.devices[0]));
    }
    if (plan.state != nullptr) return plan;
  }
  return {.lost_variable = lost_variable};
}

}  // namespace rondo
