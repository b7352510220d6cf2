#include "program/healing/handover.hpp"

#include <algorithm>
#include <functional>

#include "core/hash.hpp"
#include "core/outcome.hpp"
#include "core/stand_in.hpp"
#include "program/checkpoint/state_text.hpp"
#include "program/checkpoint/vote_exchange.hpp"
#include "program/healing/restart_plan.hpp"

namespace rondo {
namespace {

Vote offer_of(const RunMemory& memory) {
  Vote vote;
  WireWriter writer(vote.payload);
  writer.put(memory.has_begun);
  writer.put(memory.has_begun && memory.was_resumed);
  writer.put_list(memory.devices);
  writer.put(memory.holdings.states.size());
  for (const HeldState& state : memory.holdings.states) {
    writer.put(state.runs);
    writer.put_text(state.text);
    writer.put_text(state.metrics);
  }
  for (const auto& [name, tensor] : memory.holdings.tensors) {
    writer.put_text(name);
    writer.put(bool(tensor));
    if (tensor) writer.put_type(tensor.type());
  }
  return vote;
}

StateOffer offer_from(WireReader& reader) {
  StateOffer offer{.devices = reader.take_list<Device>()};
  for (auto left = reader.take<std::size_t>(); left > 0; --left) {
    offer.states.push_back({reader.take<std::int64_t>(), std::string(reader.take_text()),
                            std::string(reader.take_text())});
  }
  while (!reader.rest().empty()) {
    std::optional<TensorType>& type = offer.tensors[std::string(reader.take_text())];
    if (reader.take<bool>()) type = reader.take_type();
  }
  return offer;
}

Checkpoint bare_state(const HeldState& state) { return state_from(state.text, SIZE_MAX); }

Future<void> move_tensors(Cluster& cluster, VoteExchange& exchange, std::uint64_t scope,
                          const RestartPlan& plan, Holdings& holdings) {
  if (std::ranges::all_of(plan.supplies, &Processes::empty, &TensorSupply::to)) co_return;
  const auto own = static_cast<std::uint32_t>(cluster.spread().process());
  std::map<std::string, Tensor> rooms;
  const Future<void> all_have_room = exchange.agree(status_of([&] {
    for (const TensorSupply& supply : plan.supplies) {
      if (std::ranges::binary_search(supply.to, own))
        rooms[supply.name] = Tensor(supply.type->dtype, supply.type->shape);
    }
  }));
  co_await all_have_room;
  for (const TensorSupply& supply : plan.supplies) {
    const bool is_receiver = rooms.contains(supply.name);
    if (supply.to.empty() || (supply.from != own && !is_receiver)) continue;
    Tensor tensor =
        is_receiver ? rooms.extract(supply.name).mapped() : holdings.tensors.at(supply.name);
    const Future<void> moved =
        move_tensor(cluster, mix(scope, hash_text(supply.name)), supply.from, supply.to, tensor);
    co_await moved;
    holdings.tensors.try_emplace(supply.name, std::move(tensor));
  }
}

Checkpoint own_part(const ProgramDefinition& program, const RestartPlan& plan,
                    const Holdings& holdings) {
  Checkpoint state = bare_state(*plan.state);
  auto supply = plan.supplies.begin();
  for (const HeldPlace& place : places_of(program, state)) {
    const auto held = holdings.tensors.find(place.name);
    if (supply->type)
      *place.tensor = held != holdings.tensors.end() ? held->second : stand_in(*supply->type);
    ++supply;
  }
  for (auto& [name, variable] : state.variables) {
    if (std::ranges::all_of(variable.copies, std::logical_not{})) variable.copies.clear();
  }
  return state;
}

}  // namespace

Future<HandedState> hand_over(const ProgramDefinition& program, Cluster& cluster,
                              std::uint64_t scope, RunMemory& memory) {
  VoteExchange exchange(cluster, scope);
  const Future<std::vector<Vote>> gathered = exchange.gather(offer_of(memory));
  const std::vector<Vote> votes = co_await gathered;
  check_verdict(votes);
  HandedState handover;
  std::vector<StateOffer> offers;
  for (const Vote& vote : votes) {
    WireReader reader(vote.payload);
    handover.has_begun = reader.take<bool>() || handover.has_begun;
    memory.was_resumed = reader.take<bool>() || memory.was_resumed;
    offers.push_back(offer_from(reader));
  }
  const RestartPlan plan = plan_restart(offers, cluster.spread(), [&](const HeldState& held) {
    Checkpoint state = bare_state(held);
    std::vector<NeededTensor> needs;
    for (HeldPlace& place : places_of(program, state))
      needs.push_back({std::move(place.name), place.devices, place.variable});
    return needs;
  });
  handover.lost_variable = plan.lost_variable;
  Holdings& holdings = memory.holdings;
  if (plan.state == nullptr) co_return handover;

  const Future<void> moved = move_tensors(cluster, exchange, scope, plan, holdings);
  co_await moved;
  handover.state = own_part(program, plan, holdings);
  handover.metrics = plan.state->metrics;
  handover.holdings.states = {*plan.state};
  for (const TensorSupply& supply : plan.supplies) {
    const auto held = holdings.tensors.find(supply.name);
    if (held != holdings.tensors.end() || !supply.type)
      handover.holdings.tensors[supply.name] = supply.type ? held->second : Tensor();
  }
  co_return handover;
}

}  // namespace rondo
